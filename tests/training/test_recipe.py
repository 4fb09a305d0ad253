import pytest

from hnn_lightning import MatchingModule
from hnn_lightning.errors import UserError
from hnn_lightning.models import Factored


def test_optimizer_settings_reject_lr_and_name_learning_rate():
    with pytest.raises(UserError, match=r"^optimizer\.lr needs .* use optimizer\.learning_rate$"):
        MatchingModule(Factored(), optimizer={"lr": 0.1})


def test_optimizer_settings_accept_lr_with_target():
    module = MatchingModule(Factored(), optimizer={"_target_": "torch.optim.SGD", "lr": 0.1})
    assert module.learning_rate == 0.1
