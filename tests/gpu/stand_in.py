"""`Cuda` on the CPU. It spoils whatever CUDA would not have ready, so that reading too soon or late shows."""

import threading

import torch


class CudaStandIn:
    device = torch.device("cpu")
    multiprocessors = 1

    def __init__(self):
        self._graph_outputs = []

    def pinned(self, array):
        return torch.from_numpy(array.copy())

    def select(self):
        pass

    def empty_cache(self):
        pass

    def upload(self, tensors):
        return [tensor.clone() for tensor in tensors]

    def download(self, tensors):
        copies = _spoilt([torch.empty(each.shape, dtype=each.dtype) for each in tensors])
        pending, lock = (
            [(copy, each.clone()) for copy, each in zip(copies, tensors, strict=True)],
            threading.Lock(),
        )

        def wait():
            with lock:
                while pending:
                    torch.Tensor.copy_(*pending.pop())

        return copies, wait

    def capture(self, work):
        outputs = _spoilt([each.clone() for each in work()])
        self._graph_outputs += outputs

        def replay():
            _spoilt(self._graph_outputs)
            for output, value in zip(outputs, work(), strict=True):
                output.copy_(value)

        return replay, outputs


def _spoilt(tensors):
    return [each.fill_(torch.nan if each.is_floating_point() else 1) for each in tensors]
