from typing import assert_type

import tensorkit as tk
from tensorkit import Float16, Float32, Float64, Int64, Tensor

rows = [tk.ones(2, dtype=tk.float16), tk.ones(1, dtype=tk.float16)]
n = tk.nested.nested_tensor(rows, layout=tk.jagged)
assert_type(n, Tensor[Float16])
assert_type(tk.nested.nested_tensor(rows, dtype=tk.float64), Tensor[Float64])
assert_type(tk.nested.nested_tensor([[1], [2, 3]], dtype=tk.float32), Tensor[Float32])
assert_type(tk.nested.as_nested_tensor(rows), Tensor[Float16])
assert_type(tk.nested.as_nested_tensor(n, tk.int64), Tensor[Int64])
assert_type(tk.nested.nested_tensor_from_jagged(n.values(), n.offsets()), Tensor[Float16])
assert_type(tk.nested.to_padded_tensor(n, 0), Tensor[Float16])
assert_type(n.to_padded_tensor(0.0), Tensor[Float16])
assert_type(n.offsets(), Tensor[Int64])
assert_type(n.pin_memory(), Tensor[Float16])
assert_type((n * tk.ones(2, 1)).sum(1), Tensor[Float32])

tk.nested.nested_tensor_from_jagged(n.values(), n.values())  # error
tk.nested.nested_tensor(rows, layout="jagged")  # error
wrong: Tensor[Float32] = tk.nested.nested_tensor(rows)  # error
