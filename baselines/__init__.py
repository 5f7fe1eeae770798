"""The other captioners, one file for each system.

They are built from models.py's blocks and follow its conventions, so they share its tokens, losses,
training loop and curricula.
"""

from easyfirst.flat.baselines.adv_inf import AdvInf
from easyfirst.flat.baselines.event_by_event import Event, EventByEvent
from easyfirst.flat.baselines.every_step import EveryStepLSTM
from easyfirst.flat.baselines.gvd import GVD
from easyfirst.flat.baselines.language_model import PrefixLanguageModel
from easyfirst.flat.baselines.mart import MART, MARTLayer
from easyfirst.flat.baselines.memory_transformer import MemoryTransformer
from easyfirst.flat.baselines.nearest import Nearest
from easyfirst.flat.baselines.parts import Cache
from easyfirst.flat.baselines.pdvc import PDVC
from easyfirst.flat.baselines.simple import SimpleCaptioner
from easyfirst.flat.baselines.speech import SpeechVLTinT
from easyfirst.flat.baselines.transformer_xl import TransformerXL, TransformerXLRG, XLLayer
from easyfirst.flat.baselines.vanilla import Residual, VanillaLayer, VanillaTransformer

__all__ = [
    "GVD",
    "MART",
    "PDVC",
    "AdvInf",
    "Cache",
    "Event",
    "EventByEvent",
    "EveryStepLSTM",
    "MARTLayer",
    "MemoryTransformer",
    "Nearest",
    "PrefixLanguageModel",
    "Residual",
    "SimpleCaptioner",
    "SpeechVLTinT",
    "TransformerXL",
    "TransformerXLRG",
    "VanillaLayer",
    "VanillaTransformer",
    "XLLayer",
]
