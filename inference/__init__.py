"""Moves as pure functions, and samplers as NumPyro kernels."""

from gazezoo.inference._metropolis import MoveInfo, metropolis
from gazezoo.inference._moves import Move
from gazezoo.inference._phase.chains import Sweep, run_chains
from gazezoo.inference._phase.concentrations import update_concentrations
from gazezoo.inference._phase.parameters import draw_parameters
from gazezoo.inference._phase.relocate import relocate
from gazezoo.inference._phase.samplers import SMS, Beam, BlockedGibbs, SplitMerge
from gazezoo.inference._phase.split_merge import split_merge
from gazezoo.inference._phase.start import Start
from gazezoo.inference._phase.state_split_merge import split_merge_states
from gazezoo.inference._phase.sweep import Draw
from gazezoo.inference._phase.switch import switch
from gazezoo.inference._phase.topic_split_merge import split_merge_topics
from gazezoo.inference._rvm.mcmc_kernel import RVMGibbs

__all__ = [
    "SMS",
    "Beam",
    "BlockedGibbs",
    "Draw",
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
