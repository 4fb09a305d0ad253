name: tokens
_target_: benchmarks.tokens.RefinedTransformer
refiner: factored
