"""A GRU or an LSTM through time as one autograd node, with a few operations in each step and the rest done at once.

Each gives the states before and after every step. `goes_on` is 0 where an episode starts. `state` gets no gradient.
"""

from typing import Any

import torch
from torch import Tensor, nn


def unroll_gru(cell: nn.GRUCell, inputs: Tensor, state: Tensor, goes_on: Tensor) -> Any:
    projected = nn.functional.linear(inputs, cell.weight_ih, cell.bias_ih).float()
    return _GRU.apply(projected, state, goes_on, cell.weight_hh, cell.bias_hh)


def unroll_lstm(cell: nn.LSTMCell, inputs: Tensor, state: Tensor, goes_on: Tensor) -> Any:
    projected = nn.functional.linear(inputs, cell.weight_ih, cell.bias_ih + cell.bias_hh).float()
    return _LSTM.apply(projected, state, goes_on, cell.weight_hh)


class _GRU(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, state: Tensor, goes_on: Tensor, weight: Tensor, bias: Tensor) -> Any:
        size, steps, transposed = state.shape[1], [], weight.T.contiguous()
        for to_gates, to_new, keep in zip(*projected.split(2 * size, 2), goes_on, strict=True):
            before = state * keep
            from_gates, from_new = torch.addmm(bias, before, transposed).float().split(2 * size, 1)
            gates = (to_gates + from_gates).sigmoid_()
            new = torch.addcmul(to_new, gates[:, :size], from_new).tanh_()
            state = torch.lerp(new, before, gates[:, size:])
            steps.append((before, state, gates, from_new, new))
        before, after, *others = (torch.stack(column) for column in zip(*steps, strict=True))
        ctx.save_for_backward(before, *others, goes_on, weight)
        return before, after

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, to_before: Tensor, to_after: Tensor) -> Any:
        before, gates, from_new, new, goes_on, weight = ctx.saved_tensors
        reset, update = gates.chunk(2, 2)
        by_new = (1 - update) * (1 - new.square())
        by_reset, by_update = by_new * from_new * reset * (1 - reset), (before - new) * update * (1 - update)
        slopes, steps, total = torch.stack([by_reset, by_update, by_new * reset], 2), [], to_after[-1]
        for step in reversed(range(len(before))):
            steps.append((total, sums := (slopes[step] * total.unsqueeze(1)).flatten(1)))
            if step:
                earlier = torch.addcmul(to_before[step], total, update[step]).addmm_(sums, weight)
                total = torch.addcmul(to_after[step - 1], earlier, goes_on[step])
        totals, sums = (torch.stack(column) for column in zip(*reversed(steps), strict=True))
        to_projected = torch.cat([sums[..., : gates.shape[2]], totals * by_new], 2)
        return to_projected, None, None, sums.flatten(0, 1).T @ before.flatten(0, 1), sums.sum((0, 1))


class _LSTM(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, state: Tensor, goes_on: Tensor, weight: Tensor) -> Any:
        size, steps, transposed = weight.shape[1], [], weight.T.contiguous()
        for x, keep in zip(projected, goes_on, strict=True):
            before = state * keep
            sums = torch.addmm(x, before[:, :size], transposed).float()
            entry, forget, _, output = (gates := sums.sigmoid()).chunk(4, 1)
            new = gates[:, 2 * size : 3 * size].copy_(sums[:, 2 * size : 3 * size].contiguous().tanh_())
            shown = (cell := (forget * before[:, size:]).addcmul_(entry, new)).tanh()
            steps.append((before, state := torch.cat([output * shown, cell], 1), gates, shown))
        before, after, *others = (torch.stack(column) for column in zip(*steps, strict=True))
        ctx.save_for_backward(before, *others, goes_on, weight)
        return before, after

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, to_before: Tensor, to_after: Tensor) -> Any:
        before, gates, shown, goes_on, weight = ctx.saved_tensors
        (entry, forget, new, output), (hidden, cell) = gates.chunk(4, 2), before.chunk(2, 2)
        by_entry, by_forget = new * entry * (1 - entry), cell * forget * (1 - forget)
        slopes = torch.cat([by_entry, by_forget, entry * (1 - new.square()), shown * output * (1 - output)], 2)
        by_cell, steps = output * (1 - shown.square()), []
        given = to_after[:-1].addcmul(to_before[1:], goes_on[1:])
        (to_hidden, to_cell), forget = to_after[-1].chunk(2, 1), forget * goes_on
        for step in reversed(range(len(before))):
            to_cell = torch.addcmul(to_cell, to_hidden, by_cell[step])
            steps.append(sums := torch.cat([to_cell, to_cell, to_cell, to_hidden], 1).mul_(slopes[step]))
            if step:
                own_hidden, own_cell = given[step - 1].chunk(2, 1)
                to_hidden = torch.addcmul(own_hidden, sums @ weight, goes_on[step])
                to_cell = torch.addcmul(own_cell, to_cell, forget[step])
        sums = torch.stack(steps[::-1])
        return sums, None, None, sums.flatten(0, 1).T @ hidden.flatten(0, 1)
