"""All of Rainbow's parts at once, on images, against a slow obvious model."""

import torch
from parts import TINY, drive
from torch.nn.functional import conv2d, linear

ATOMS, SIZE = torch.linspace(-10, 10, 51), 30


def noisy_layer(weights, stream, index, x, noise):
    mean, scale = f"net.body.{stream}.mean.layers.{index}", f"net.body.{stream}.scale.{index}"
    noise_in, noise_out = (noise.sign() * noise.abs().sqrt()).split(weights[f"{mean}.weight"].shape[::-1])
    weight = weights[f"{mean}.weight"] + weights[f"{scale}.weight"] * torch.outer(noise_out, noise_in)
    return linear(x, weight, weights[f"{mean}.bias"] + weights[f"{scale}.bias"] * noise_out)


def logits(weights, obs, generator):
    x = obs.view(len(obs), -1, SIZE, SIZE)
    for layer in ("net.encoder.encoders.0.layers.0", "net.encoder.encoders.0.layers.1"):
        x = conv2d(x, weights[f"{layer}.weight"], weights[f"{layer}.bias"], stride=5).relu()
    streams = []
    for stream in (0, 1):
        sizes = [sum(weights[f"net.body.{stream}.scale.{index}.weight"].shape) for index in (0, 1)]
        first, second = torch.randn(sum(sizes), generator=generator).split(sizes)
        hidden = noisy_layer(weights, stream, 0, x.flatten(1), first).relu()
        streams.append(noisy_layer(weights, stream, 1, hidden, second).view(len(obs), -1, len(ATOMS)))
    value, advantage = streams
    return value + advantage - advantage.mean(1, keepdim=True)


def test_ders_priorities_and_gradients_are_those_of_the_plain_formulas():
    task = ["env=pixel_toys:Spot", f"env.kwargs.size={SIZE}", "env.kwargs.length=40", "env.frame_stack=4"]
    network = ["algo.hidden=[16]", "network.convolutions=[[32,5,5],[64,5,5]]", "algo.batch_size=32", "algo.lr=1e-2"]
    agent = drive(
        [*task, *TINY, "algo=der", "algo.value_range=[-10,10]", *network, "buffer.alpha=1", "buffer.beta=1"], 80
    )
    der, batch, rows = agent.algorithm, agent.learner.next_batch(), torch.arange(32)
    assert batch.weights.min() < 0.9
    assert batch.discount.min() == 0 < batch.discount.max()
    online, trailing = dict(der.policy.q.named_parameters()), dict(der.q_target.module.named_parameters())
    generator = torch.Generator().set_state(der.generator.get_state())

    with torch.no_grad():
        chances = logits(trailing, batch.next_obs, generator).softmax(2)
        best = (logits(online, batch.next_obs, generator).softmax(2) @ ATOMS).argmax(1)
        returns = (batch.reward + batch.discount * ATOMS).clamp(-10, 10)
        shares = (1 - (returns[:, :, None] - ATOMS).abs() / 0.4).clamp(min=0)
        target = (chances[rows, best][:, :, None] * shares).sum(1)
    losses = -(target * logits(online, batch.obs, generator).log_softmax(2)[rows, batch.action[:, 0]]).sum(1)
    expected = torch.autograd.grad((losses * batch.weights[:, 0]).mean(), [*online.values()])

    metrics = der.loss(batch)
    torch.testing.assert_close(metrics["priority"][:, 0], losses, rtol=1e-4, atol=1e-5)
    gradients = torch.autograd.grad(metrics["loss"], [*online.values()])
    torch.testing.assert_close(gradients, expected, rtol=1e-3, atol=1e-5)
    assert all(gradient.abs().max() > 1e-4 for gradient in gradients)
