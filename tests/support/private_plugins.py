"""A user's data module and model, for the tests of leaks and of non-finite settings."""

from hnn_lightning.data.synthetic import Synthetic, SyntheticSettings
from tests.support.plugins import Nearest


class DifficultySettings(SyntheticSettings):
    difficulty: int = 0
    test: dict[str, int] | None = None


class UserSynthetic(Synthetic):
    Settings = DifficultySettings


class PublishedSynthetic(Synthetic):
    is_public = True


class PNorm(Nearest):
    def __init__(self, p=2.0, columns=1):
        super().__init__(columns)
        self.p = p
