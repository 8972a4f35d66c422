import pytest
import torch

from cvtool.models.kernels.reconstruction import reconstruction_loss, reconstruction_loss_in_torch


def example(batch, frames, side, tubelet, patch, count, dtype=torch.float32):
    torch.manual_seed(0)
    clips = torch.randint(256, (batch, frames, side * patch, side * patch, 3), dtype=torch.uint8)
    hidden = torch.rand(batch, frames // tubelet * side**2).argsort(1)[:, :count]
    return torch.randn(batch, count, tubelet * patch**2 * 3).to(dtype), clips, hidden


def loss_and_gradient(function, inputs, *form, device="cpu"):
    predicted, *others = (each.to(device, copy=True) for each in inputs)
    loss = function(predicted.requires_grad_(), *others, *form)
    (3 * loss).backward()
    return loss.detach().cpu(), predicted.grad.cpu() * predicted.numel()


def launch_examples():
    loss_and_gradient(reconstruction_loss, example(2, 4, 14, 2, 16, 3, torch.bfloat16), 2, 16, True)
    loss_and_gradient(reconstruction_loss, example(1, 1, 1, 1, 14, 1), 1, 14, False)


@pytest.mark.parametrize("normalise", [True, False])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("sizes", [(2, 4, 2, 2, 16, 3), (1, 6, 3, 3, 5, 7), (3, 1, 1, 1, 14, 1)])
def test_the_loss_and_its_gradient_equal_those_in_torch(sizes, dtype, normalise, device):
    inputs, form = example(*sizes, dtype), (*sizes[3:5], normalise)
    loss, gradient = loss_and_gradient(reconstruction_loss, inputs, *form, device=device)
    expected_loss, expected = loss_and_gradient(reconstruction_loss_in_torch, inputs, *form)
    torch.testing.assert_close(loss, expected_loss, rtol=1e-5, atol=0)
    torch.testing.assert_close(gradient, expected, atol=1e-4, rtol=0.02 if dtype == torch.bfloat16 else 1e-4)


def test_a_flat_patch_has_the_target_zero(device):
    predicted, clips, hidden = (each.to(device) for each in example(1, 2, 2, 2, 7, 2))
    loss = reconstruction_loss(predicted, clips.fill_(201), hidden, 2, 7)
    torch.testing.assert_close(loss, predicted.square().mean())


def test_the_mean_over_no_tokens_is_undefined_as_in_torch(device):
    loss, gradient = loss_and_gradient(reconstruction_loss, example(2, 2, 2, 2, 4, 0), 2, 4, device=device)
    assert loss.isnan() and gradient.shape == (2, 0, 96)
