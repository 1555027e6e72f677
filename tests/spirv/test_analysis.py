"""Def-use, the control-flow graph and dominators."""

from hypothesis import given
from hypothesis import strategies as st

from tests.support.assembly import Example
from tilery.spirv import FlowGraph, Use


def reachable(edges, without=None):
    seen, pending = set(), [1]
    while pending:
        if (node := pending.pop()) not in seen and node != without:
            seen.add(node)
            pending += edges[node]
    return seen


@given(st.lists(st.lists(st.integers(1, 9), max_size=3), min_size=9, max_size=9))
def test_dominators_follow_the_definition(targets):
    edges = dict(enumerate(targets, 1))
    dominators = FlowGraph(edges).dominators
    below = {node: reachable(edges) - reachable(edges, without=node) for node in edges}
    for node in edges:
        assert {other for other in edges if dominators.dominates(node, other)} == below[node]
        for other in edges:
            assert set(dominators.dominated(node, without=other)) == below[node] - below[other]


def test_depth_is_no_limit():
    count = 20_000
    graph = FlowGraph({node: [node + 1, 2] for node in range(1, count + 1)})
    assert graph.dominators.parent[count] == count - 1


def test_the_index_of_a_loop_that_never_repeats():
    example = Example("""
        %x = OpIAdd %int %one %one; OpBranch %head
        %head = OpLabel; OpLoopMerge %after %next None; OpBranch %after
        %next = OpLabel; OpBranch %head
        %after = OpLabel; %y = OpIMul %int %zero %x; OpReturn""")
    index, ids = example.subject, example.ids
    assert index.definition(ids["%x"]).op == "OpIAdd"
    assert index.type_of(ids["%x"]) == ids["%int"]
    assert list(index.uses(ids["%x"])) == [Use(index.positions[ids["%y"]], 1)]
    assert Use(index.positions[ids["%y"]], None) in index.uses(ids["%int"])

    main = index.functions[ids["%main"]]
    head = main.blocks[ids["%head"]]
    assert (head.merge_label, head.continue_label) == (ids["%after"], ids["%next"])
    assert main.flow.predecessors[head.label] == [ids["%entry"], ids["%next"]]
    assert not main.flow.dominators.is_reachable(ids["%next"])
    assert main.structure.dominators.parent[ids["%next"]] == head.label
