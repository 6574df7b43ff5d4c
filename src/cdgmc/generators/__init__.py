"""Generative models for tables, and the parts to put rules into a model of your own."""

from cdgmc.generators.autoregressive.model import Autoregressive
from cdgmc.generators.base import Generator
from cdgmc.generators.ctgan import CTGAN
from cdgmc.generators.dpctgan import DPCTGAN
from cdgmc.generators.encoder import Encoder
from cdgmc.generators.glue import Constrain
from cdgmc.generators.goggle import GOGGLE
from cdgmc.generators.tablegan import TableGAN
from cdgmc.generators.training import Epoch
from cdgmc.generators.tvae import TVAE
from cdgmc.generators.wgan import WGAN

MODELS: dict[str, type[Generator]] = {
    model.__name__.lower(): model
    for model in (Autoregressive, CTGAN, TVAE, WGAN, TableGAN, GOGGLE, DPCTGAN)
}

__all__ = [
    "CTGAN",
    "DPCTGAN",
    "GOGGLE",
    "MODELS",
    "TVAE",
    "WGAN",
    "Autoregressive",
    "Constrain",
    "Encoder",
    "Epoch",
    "Generator",
    "TableGAN",
]
