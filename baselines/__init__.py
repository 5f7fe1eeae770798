"""The other captioners, one file for each system.

They are built from models.py's blocks and follow its conventions, so they share its tokens, losses,
training loop and curricula.
"""

from baselines.adv_inf import AdvInf
from baselines.event_by_event import Event, EventByEvent
from baselines.every_step import EveryStepLSTM
from baselines.gvd import GVD
from baselines.language_model import PrefixLanguageModel
from baselines.mart import MART, MARTLayer
from baselines.memory_transformer import MemoryTransformer
from baselines.nearest import Nearest
from baselines.parts import Cache
from baselines.pdvc import PDVC
from baselines.simple import SimpleCaptioner
from baselines.speech import SpeechVLTinT
from baselines.transformer_xl import TransformerXL, TransformerXLRG, XLLayer
from baselines.vanilla import Residual, VanillaLayer, VanillaTransformer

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
