"""Nets and plans as pydot graphs. Drawing needs `pip install pydot`, and a picture needs Graphviz."""

import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

OP_STYLE = {"shape": "box", "style": "filled", "fillcolor": "lightsteelblue"}
BLOB_STYLE = {"shape": "ellipse"}

OpNodeProducer = Callable[[Any, int], Any]


def GetOpNodeProducer(append_output: bool, **kwargs: Any) -> OpNodeProducer:
    """Makes the node of an operator and its position, with these Graphviz attributes."""

    def node(op: Any, op_id: int) -> Any:
        title = f"{op.name}/{op.type}" if op.name else op.type
        lines = [f"{title} (op#{op_id})", *(op.output if append_output else ())]
        return _pydot().Node(f"op{op_id}", label=_quoted("\n".join(lines)), **kwargs)

    return node


def GetBlobNodeProducer(**kwargs: Any) -> Callable[..., Any]:
    return lambda node_name, label: _pydot().Node(node_name, label=label, **kwargs)


def GetPydotGraph(
    operators_or_net: Any,
    name: str | None = None,
    rankdir: str = "LR",
    op_node_producer: OpNodeProducer | None = None,
    blob_node_producer: Callable[..., Any] | None = None,
) -> Any:
    """The operators, and a node for each value that a blob takes."""
    graph, ops, op_nodes = _operator_graph(operators_or_net, name, rankdir, op_node_producer)
    make_blob, numbers = blob_node_producer or GetBlobNodeProducer(**BLOB_STYLE), itertools.count()
    values: dict[str, Any] = {}

    def new_value(blob: str) -> Any:
        values[blob] = make_blob(f"blob{next(numbers)}", label=_quoted(blob))
        graph.add_node(values[blob])
        return values[blob]

    for op, node in zip(ops, op_nodes, strict=True):
        for blob in op.input:
            graph.add_edge(_pydot().Edge(values[blob] if blob in values else new_value(blob), node))
        for blob in op.output:
            graph.add_edge(_pydot().Edge(node, new_value(blob)))
    return graph


def GetPydotGraphMinimal(
    operators_or_net: Any,
    name: str | None = None,
    rankdir: str = "LR",
    minimal_dependency: bool = False,
    op_node_producer: OpNodeProducer | None = None,
) -> Any:
    """The operators alone. `minimal_dependency` leaves out the edges that others imply."""
    graph, ops, nodes = _operator_graph(operators_or_net, name, rankdir, op_node_producer)
    writers: dict[str, int] = {}
    ancestors: list[set[int]] = []
    for index, op in enumerate(ops):
        parents = {writers[blob] for blob in op.input if blob in writers}
        implied = set().union(*(ancestors[parent] for parent in parents))
        ancestors.append(parents | implied)
        for parent in sorted(parents - implied if minimal_dependency else parents):
            graph.add_edge(_pydot().Edge(nodes[parent], nodes[index]))
        writers |= dict.fromkeys(op.output, index)
    return graph


def GetPlanGraph(plan_def: Any, name: str | None = None, rankdir: str = "TB") -> Any:
    """A solid edge leads to what runs next, and a dashed one into a step."""
    graph, numbers = _graph(name or plan_def.name, rankdir), itertools.count()

    def draw(part: Any) -> str:
        """Adds a step or a net's name, and returns its node."""
        node, is_net = f"part{next(numbers)}", isinstance(part, str)
        graph.add_node(
            _pydot().Node(node, label=_quoted(part if is_net else part.name), **(BLOB_STYLE if is_net else OP_STYLE))
        )
        if not is_net:
            inner = [*part.network, *part.substep]
            for start in map(draw, inner) if part.concurrent_substeps else draw_in_order(inner)[:1]:
                graph.add_edge(_pydot().Edge(node, start, style="dashed"))
        return node

    def draw_in_order(parts: Sequence[Any]) -> list[str]:
        nodes = list(map(draw, parts))
        for first, second in itertools.pairwise(nodes):
            graph.add_edge(_pydot().Edge(first, second))
        return nodes

    draw_in_order(plan_def.execution_step)
    return graph


def _operator_graph(
    source: Any, name: str | None, rankdir: str, make_node: OpNodeProducer | None
) -> tuple[Any, list[Any], list[Any]]:
    """A graph with a node for each operator of a Net, a NetDef or a list; and the operators, and their nodes."""
    source = source.Proto() if hasattr(source, "Proto") else source
    graph = _graph(name or str(getattr(source, "name", "")), rankdir)
    ops = list(getattr(source, "op", source))
    nodes = list(map(make_node or GetOpNodeProducer(False, **OP_STYLE), ops, itertools.count()))
    for node in nodes:
        graph.add_node(node)
    return graph, ops, nodes


def _graph(name: str, rankdir: str) -> Any:
    # Programs make file names from the graph's, so it is cleaned and not quoted.
    return _pydot().Dot(re.sub(r"[^\w./ -]", "_", name) or "unnamed", rankdir=rankdir)


def _quoted(text: str) -> str:
    """Graphviz reads escapes and HTML entities in a label."""
    return '"' + text.translate({ord("\\"): "\\\\", ord('"'): '\\"', ord("\n"): "\\n", ord("&"): "&amp;"}) + '"'


def _pydot() -> Any:
    try:
        import pydot
    except ImportError as error:
        raise ImportError("net_drawer needs pydot: pip install pydot") from error
    return pydot
