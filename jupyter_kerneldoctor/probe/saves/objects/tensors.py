"""This module saves torch's tensors with their gradients, as views of the memory that they share
with each other and with numpy. torch's own pickles copy that memory for each tensor."""

from __future__ import annotations

import ctypes
import pickle
import sys
from itertools import islice
from typing import Any, NamedTuple

from .. import rebuilding
from ..parts import find_parts
from .arrays import address_of, memory_under

_MOST_SEARCHED = 300_000


class Storage:
    """This stands for one piece of memory, and comes back as a tensor of its bytes."""

    def __init__(self, storage: Any) -> None:
        self._storage = storage  # which keeps the address in use
        self.address, self.length = storage.data_ptr(), storage.nbytes()
        self.may_be_lent = not storage.resizable()


class _Lender(NamedTuple):
    array: Any
    start: int


class Tensors:
    def __init__(self, torch: Any, values: list[object], outside: set[int], layout: list[Any]):
        """`layout` gets the form in which the next buffer is to be read back."""
        self._torch, self._values, self._outside, self._layout = torch, values, outside, layout
        self.kind: type = torch.Tensor
        self._storages: dict[tuple[int, int], Storage] = {}
        self._lenders: list[_Lender] | None = None

    def is_plain(self, value: Any) -> bool:
        torch = self._torch
        if type(value) not in (torch.Tensor, torch.nn.Parameter):
            return False
        if not (hasattr(value, "untyped_storage") and hasattr(pickle, "PickleBuffer")):
            return False
        is_odd = value.is_quantized or value.is_nested or value.is_conj() or value.is_neg()
        is_dense = value.layout == torch.strided and value.device.type == "cpu"
        return bool(is_dense and not is_odd and value.untyped_storage().nbytes())

    def storage_of(self, tensor: Any) -> Storage:
        storage = Storage(tensor.untyped_storage())
        return self._storages.setdefault((storage.address, storage.length), storage)

    def reduce(self, tensor: Any) -> Any:
        """A graph cannot be saved. Without one, `backward` must fail instead of doing nothing."""
        dtype, is_leaf = str(tensor.dtype).rpartition(".")[2], tensor.grad_fn is None
        layout = (tensor.storage_offset(), tuple(tensor.shape), tensor.stride())
        arguments = (self.storage_of(tensor), dtype, layout, type(tensor) is not self.kind)
        hooks = list((tensor._backward_hooks or {}).values()) if is_leaf else []
        gradient = tensor.grad if is_leaf or tensor.retains_grad else None
        state = (tensor.requires_grad and is_leaf, gradient, hooks, vars(tensor) or None)
        return rebuilding.tensor, arguments, state, None, None, rebuilding.fill_tensor

    def reduce_storage(self, storage: Storage) -> Any:
        for array, start in self._arrays() if storage.may_be_lent else ():
            if start <= storage.address <= start + array.nbytes - storage.length:
                return rebuilding.storage_in_array, (array, storage.address - start, storage.length)
        self._layout[:] = ["torch"]
        memory = (ctypes.c_ubyte * storage.length).from_address(storage.address)
        return rebuilding.storage, (pickle.PickleBuffer(memory),)

    def _arrays(self) -> list[_Lender]:
        """A tensor does not show the array that `from_numpy` was given, so search the variables."""
        if self._lenders is None:
            self._lenders = []
            seen: set[int] = set()
            ndarray = getattr(sys.modules.get("numpy"), "ndarray", None)

            def is_wanted(part: object) -> bool:
                return type(part) is ndarray or len(seen) > _MOST_SEARCHED

            found = find_parts(self._values, is_wanted, seen, self._outside)
            for _, part in islice(found, _MOST_SEARCHED):
                root, holder = memory_under(part) if type(part) is ndarray else (part, True)
                if holder is None and type(root) is ndarray and root.flags.forc:
                    self._lenders.append(_Lender(root, address_of(root)))
        return self._lenders
