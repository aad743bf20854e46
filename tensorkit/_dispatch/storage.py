"""The ops that take storage dtypes. Every other op refuses them, at run time and in the stubs."""

from __future__ import annotations

from tensorkit._dtypes.classes import StorageDType, WideUnsigned

_QUESTIONS = """
    size stride dim numel element_size is_contiguous is_tensor is_floating_point is_complex
    is_nested has_dtype expect item tolist numpy is_leaf grad_fn requires_grad_ can_cast
"""
_CONVERSIONS = """
    to type_as cpu cuda bool byte char short int long half bfloat16 float double chalf cfloat
    cdouble contiguous clone detach detach_ copy_ fill_ zero_
"""
_FACTORIES = """
    tensor as_tensor from_numpy from_dlpack empty zeros ones full empty_like zeros_like ones_like
    full_like new_empty new_zeros new_ones new_full new_tensor
"""
_VIEWS = """
    reshape reshape_as view view_as flatten unflatten squeeze unsqueeze permute movedim transpose
    swapaxes t T mT expand expand_as broadcast_to squeeze_ unsqueeze_ transpose_ swapaxes_ t_ select
    narrow unfold unbind split split_with_sizes chunk tensor_split vsplit hsplit dsplit diagonal
    unsafe_chunk unsafe_split unsafe_split_with_sizes atleast_1d atleast_2d atleast_3d
    broadcast_tensors conj real adjoint mH H ravel as_strided as_strided_ linalg.diagonal _strided
"""
_COPIES = """
    __getitem__ __setitem__ gather take take_along_dim index_select masked_select masked_fill
    index_fill index_copy masked_scatter select_scatter slice_scatter where cat stack vstack hstack
    dstack column_stack flip roll repeat tile repeat_interleave conj_physical
    index_put scatter fliplr flipud rot90 diagflat diagonal_scatter
    tril triu diag diag_embed _masked_fill _choose _conjugate
"""
_EQUALITY = "eq ne equal _all_equal"

# By an op's path: the family that it takes. Its tensors must then all have that one dtype.
STORAGE_OPS: dict[str, type[StorageDType]] = {
    **dict.fromkeys((_QUESTIONS + _CONVERSIONS + _FACTORIES).split(), StorageDType),
    **dict.fromkeys((_VIEWS + _COPIES + _EQUALITY).split(), StorageDType),
    "sum": WideUnsigned,
}
