"""The current import paths of classes that stored files name by an earlier one."""

MOVED_TARGETS = {
    "hnn_lightning.models.pretrained.matcher.Pretrained": (
        "hnn_lightning.matchers.pretrained.matcher.Pretrained"
    )
}
