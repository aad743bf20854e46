"""The modules, in a file for each family, at the paths that they have in PyTorch."""

from tensorkit.nn.modules.container import ModuleDict as ModuleDict
from tensorkit.nn.modules.container import ModuleList as ModuleList
from tensorkit.nn.modules.container import Sequential as Sequential
from tensorkit.nn.modules.linear import Identity as Identity
from tensorkit.nn.modules.linear import Linear as Linear
from tensorkit.nn.modules.module import Module as Module
