"""A network that was pickled under the first release names its cache by this path."""

from rl_runner.speed.chain import KernelCache as KernelCache
