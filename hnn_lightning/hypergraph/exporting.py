"""Let `torch.export.save` store programs whose inputs are our named tuples."""

from torch.utils import _pytree


def register_for_export[T: type](cls: T) -> T:
    """Register a NamedTuple class under its name, which exported files then contain."""
    _pytree._register_namedtuple(cls, serialized_type_name=f"hnn_lightning.{cls.__name__}")
    return cls
