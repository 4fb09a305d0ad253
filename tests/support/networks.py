import torch
from lightning_utilities.core.apply_func import apply_to_collection


def to_double(batch):
    """Return `batch` with its floating-point tensors as float64."""
    return apply_to_collection(
        batch,
        torch.Tensor,
        lambda tensor: tensor.double() if tensor.is_floating_point() else tensor,
    )


def make_seeded_network(network_type, **arguments):
    """Build a network with perturbed parameters, so that LayerNorm gains and shifts matter too."""
    torch.manual_seed(0)
    network = network_type(**arguments)
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return network
