name: turned
_target_: tests.support.plugins.RotatedData
subset: ""
