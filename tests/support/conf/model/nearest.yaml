name: nearest
_target_: tests.support.plugins.Nearest
