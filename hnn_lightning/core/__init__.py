"""The matching problem, its result, the Matcher interface and the metrics."""
