"""Moves as pure functions, and samplers as NumPyro kernels."""

from gazezoo.inference._drivers.chains import Sweep, run_chains
from gazezoo.inference._kernels.samplers import SMS, Beam, BlockedGibbs, SplitMerge
from gazezoo.inference._looks import LookGibbs
from gazezoo.inference._moves.gibbs import draw_parameters, update_concentrations
from gazezoo.inference._moves.move import Move
from gazezoo.inference._moves.relocate import relocate
from gazezoo.inference._moves.split_merge import split_merge
from gazezoo.inference._moves.state_split_merge import split_merge_states
from gazezoo.inference._moves.switch import switch
from gazezoo.inference._moves.topic_split_merge import split_merge_topics
from gazezoo.inference._rvm.mcmc_kernel import RVMGibbs
from gazezoo.models import Draw, Start
from gazezoo.models.toolkit.metropolis import MoveInfo, metropolis

__all__ = [
    "SMS",
    "Beam",
    "BlockedGibbs",
    "Draw",
    "LookGibbs",
    "Move",
    "MoveInfo",
    "RVMGibbs",
    "SplitMerge",
    "Start",
    "Sweep",
    "draw_parameters",
    "metropolis",
    "relocate",
    "run_chains",
    "split_merge",
    "split_merge_states",
    "split_merge_topics",
    "switch",
    "update_concentrations",
]
