"""Puts what mypy says about dtypes into one line, in the run time's words.

No hook sees an error, so this reads them on their way out. It replaces an error about an op with
the op's verdict, and gives any other clash of two dtypes a counterexample and a cure.
"""

from __future__ import annotations

import re

from mypy import errorcodes as codes
from mypy import nodes as n
from mypy.errors import ErrorInfo
from mypy.messages import format_type_bare
from mypy.types import FunctionLike, ProperType

from tensorkit._dtypes import classes
from tensorkit._dtypes.classes import DType
from tensorkit._dtypes.rule import check_storage
from tensorkit._errors import DTypeError
from tensorkit._plugin.arrays import REFUSAL
from tensorkit._plugin.calls import Call, TypeOf, bindings_of, calls_at, items_of, misfit
from tensorkit._plugin.choices import dtype_of, members_of, possible_dtypes
from tensorkit._plugin.counterexamples import explain_clash, is_respelling, need
from tensorkit._plugin.declarations import subject_of
from tensorkit._plugin.flow import callee_name, nodes_around
from tensorkit._plugin.markers import domain, storage_domain
from tensorkit._plugin.reporting import DTYPE, MISMATCH, Complaint, is_reported, report, reword
from tensorkit._plugin.scope import ANYTHING, Scope
from tensorkit._plugin.transforms import DERIVATIVE, derivative_label, takes_its_primals
from tensorkit._plugin.verdicts import judge

_OF_CALLS = (
    *(codes.ARG_TYPE, codes.CALL_ARG, codes.CALL_OVERLOAD, codes.OPERATOR, codes.MISC),
    *(codes.TYPE_VAR, codes.LIST_ITEM, codes.INDEX, codes.ASSIGNMENT),
)
_PRIVATE = re.compile(r'[\["| ]_[A-Z]\w*')
# What the first overload of an op asks for, which mypy quotes whichever one was meant.
_STUB_ONLY = re.compile(r'; expected "[^"]*(?:Tensor\[_|\b_Of\[)[^"]*"')
_INTO_ARRAY = re.compile(r'to "__i\w+__" of "ndarray" has incompatible type "Tensor\[')
_PATH = re.compile(r"\btensorkit\.(?:\w+\.)*(?=[A-Z])")
_WANTED = {
    "Tensor": "a tensor",
    "Tensor | Scalar": "a tensor or a number",
    "Scalar": "a number",
    "Sequence[Tensor]": "a list or tuple of tensors",
    "DType": "a dtype such as tk.float32",
    "E": "a dtype such as tk.float32",
}


def _is_about(info: ErrorInfo, call: Call) -> bool:
    entry = call.entry
    names = (entry.name, entry.op.name, *entry.aliases, "__get__" * (entry.place == "property"))
    if isinstance(call.node, n.CallExpr):
        if info.code == codes.LIST_ITEM:
            return any(isinstance(x.expression, n.ListExpr) for x in call.arguments)
    elif info.code == codes.OPERATOR:
        return True
    return any(f'"{name}"' in info.message for name in names)


def _spelled(scope: Scope, type_: ProperType) -> str:
    return _PATH.sub("", format_type_bare(type_, scope.checker.options))


def _wrong_argument(scope: Scope, call: Call) -> str | None:
    """Names an argument that no signature takes, whatever its dtype."""
    misfits = list(map(misfit, bindings_of(call)))
    if not misfits or not all(misfits) or not misfits[0]:
        return None
    parameter, type_ = misfits[0]
    shown = parameter.shown.removesuffix(" | None")
    wanted = _WANTED.get(shown, "a tensor" if shown.startswith("Tensor") else shown)
    got = _spelled(scope, type_)
    is_data = wanted.startswith("a tensor") and got.startswith(("list", "ndarray"))
    cure = "; convert it with tk.tensor" * is_data
    return f"{subject_of(call.entry)} needs {wanted} for {parameter.name}, got {got}{cure}"


def _storage_refusal(call: Call, type_of: TypeOf) -> str | None:
    """The stubs alone judge storage dtypes, which are in no variable's domain. This says why."""
    op, subject = call.entry.op, subject_of(call.entry)
    items = [x for argument in call.arguments for x in items_of(argument, type_of) or [argument]]
    types = [member for item in items for member in members_of(item.type)]
    stored = [dtype for type_ in types for dtype in storage_domain(dtype_of(type_) or type_)]
    try:
        check_storage(stored, op.storage)
    except DTypeError as error:
        return f"{subject} {error}"
    promotes = len(op.operands) > 1 or any(parameter.is_list for parameter in op.parameters)
    tensors = {dtype_of(x) for x in types} - {None}
    if stored and promotes and not op.selectors and len(tensors) > 1:
        text = f"cannot mix {stored[0]._name}, which has no promotion, with another dtype"
        return f"{subject} {text}; convert one with .to()"
    return None


def _reword_op(scope: Scope, info: ErrorInfo, nodes: list[n.Node]) -> bool:
    def type_of(expression: n.Expression) -> ProperType:
        return scope.recorded(expression) or ANYTHING

    around = [call for node in nodes for call in calls_at(node, type_of)]
    for call in around:  # mypy may blame an argument, and name no op.
        if text := _storage_refusal(call, type_of):
            report(scope.checker, Complaint(text, DTYPE), call.node)
            return True
    calls = [call for call in around if _is_about(info, call)]
    for call in calls:
        verdict = judge(scope, call, type_of)
        if verdict.is_refusal:
            report(scope.checker, verdict.complaints[0], call.node)
        if verdict.is_refusal or is_reported(scope.checker, DTYPE, call.node):
            return True
    for call in calls:
        if text := _wrong_argument(scope, call):
            report(scope.checker, Complaint(text, codes.ARG_TYPE), call.node)
            return True
    if not calls or info.code is None:
        return False
    text = info.message
    if _PRIVATE.search(text):
        given = [
            f"{x.keyword}=" * bool(x.keyword) + _spelled(scope, x.type) for x in calls[0].arguments
        ]
        text = f"{subject_of(calls[0].entry)} cannot take the arguments ({', '.join(given)})"
    reword(scope.checker.errors, info, Complaint(text, info.code))
    return True


def _of_generic_call(scope: Scope, info: ErrorInfo, nodes: list[n.Node]) -> Complaint | None:
    """A user's function whose type variable fits no dtype."""
    found = re.match(
        r'(?:Value of type variable|Cannot infer value of type parameter) "(\w+)" of ("(.*?)"|\w+)'
        r'(?:.* cannot be "(.*)")?',
        _PATH.sub("", info.message),
    )
    end = info.end_line, info.end_column
    calls = [x for x in nodes if isinstance(x, n.CallExpr) and (x.end_line, x.end_column) == end]
    if not found or not calls:
        return None
    callee, subject = calls[0].callee, found[3] or "the function"
    if found[4] is None:
        dtypes = [x for e in calls[0].args for x in possible_dtypes(scope.recorded(e) or ANYTHING)]
        names = [x[0]._name if len(x := domain(y)) == 1 else _spelled(scope, y) for y in dtypes]
        # Only the user's own type variables mean anything to them.
        is_ours = getattr(callee, "fullname", "").startswith("tensorkit.")
        variable = "" if is_ours else f" for {found[1]}"
        text = f"needs tensors of one dtype{variable}, got {' and '.join(dict.fromkeys(names))}"
        return (
            Complaint(f"{subject} {text}; convert with .to()", DTYPE)
            if len(set(names)) > 1
            else None
        )
    refused = getattr(classes, found[4], None)
    if not isinstance(refused, type) or not issubclass(refused, DType):
        return None
    declared = scope.declared(callee) if isinstance(callee, n.RefExpr) else None
    items = declared.items if isinstance(declared, FunctionLike) else []
    bounds = [domain(v) for item in items for v in item.variables if v.name == found[1]]
    allowed = bounds[0] if bounds else ()
    got = next((dtype for dtype in classes.members(refused) if dtype not in allowed), None)
    reason = f"it {need(allowed, got)}" if allowed and got else "convert with .to()"
    return Complaint(f"{found[0]}: {reason}", DTYPE)


def _of_index(info: ErrorInfo) -> Complaint | None:
    found = re.match(r'Invalid index type "(.*?)" for "Tensor\[', _PATH.sub("", info.message))
    if not found:
        return None
    for name in re.findall(r"Tensor\[(.*?)\]+(?:,|$)", found[1]):
        if name not in ("Int64", "Int32", "Bool", "Any"):
            got = getattr(getattr(classes, name, None), "_name", name)
            text = f"indexing needs an int64, int32 or bool tensor, got {got}"
            return Complaint(f"{text}; call .long() or .bool()", DTYPE)
    wanted = "ints, slices, lists of ints, or integer or bool tensors"
    return Complaint(f"indexing needs {wanted}, got {found[1]}", codes.INDEX)


def _is_refused_derivative(scope: Scope, node: n.Node) -> bool:
    callee = scope.recorded(node.callee) if isinstance(node, n.CallExpr) else None
    label = derivative_label(callee) if isinstance(callee, FunctionLike) else None
    return label is not None and not takes_its_primals(scope, label, node)


def _calls_ours(node: n.Node) -> bool:
    return isinstance(node, n.CallExpr) and callee_name(node).startswith("tensorkit.")


def replaces(scope: Scope, info: ErrorInfo) -> bool:
    """Whether we have reported something else in this error's place."""
    place = n.Context(info.line, info.column)
    nodes = list(nodes_around(scope.checker.tree, place)) if info.code in _OF_CALLS else []
    if _reword_op(scope, info, nodes):
        return True
    if DERIVATIVE in info.message and any(_is_refused_derivative(scope, x) for x in nodes):
        return True
    complaint = _of_index(info) or _of_generic_call(scope, info, nodes)
    message = _PATH.sub("", info.message)
    if info.code in (codes.ARG_TYPE, codes.ASSIGNMENT, codes.RETURN_VALUE) and is_respelling(
        message
    ):
        return True
    if info.code and _INTO_ARRAY.search(message):
        complaint = Complaint(REFUSAL, info.code)
    if not complaint and info.code and (reason := explain_clash(scope, message)):
        is_assertion = info.code == codes.ASSERT_TYPE
        complaint = Complaint(f"{message}: {reason}", info.code if is_assertion else MISMATCH)
    if not complaint and info.code and _STUB_ONLY.search(message):
        complaint = Complaint(_STUB_ONLY.sub("", message), info.code)
    if not complaint and info.code == codes.CALL_OVERLOAD and any(map(_calls_ours, nodes)):
        complaint = Complaint(message, codes.CALL_OVERLOAD)  # Without the list of overloads.
    if complaint:
        reword(scope.checker.errors, info, complaint)
    return complaint is not None
