"""GDSA's mathematics."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sdgad_core.rings import gdsa
from sdgad_core.rings.graph import Graph

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def normalised(adjacency):
    looped = adjacency + np.eye(len(adjacency))
    return looped / np.sqrt(np.outer(looped.sum(0), looped.sum(0)))


def dense(graph):
    matrix = np.zeros((graph.size, graph.size))
    matrix[tuple(graph.edges)] = 1
    return matrix + matrix.T


def random_graph(size, edges, seed=0):
    return Graph.of(size, *np.random.default_rng(seed).integers(size, size=(2, edges)))


def test_view_2_is_the_normalised_adjacency_with_the_cliques_added():
    graph, rows = random_graph(12, 20), np.array([1, 2, 3, 5, 7, 8, 11])
    clique = rows[places := [0, 2, 3, 5, 6]]
    adjacency = dense(graph)
    adjacency[np.ix_(clique, clique)] += 1 - np.eye(5)
    mix = gdsa.AdjacencyRows(graph, rows, "cpu").with_cliques(torch.tensor([places]))
    assert np.allclose(mix(torch.eye(12)), normalised(adjacency)[rows], atol=1e-6)


@pytest.mark.parametrize("columns", [8, 200], ids=["dense features", "sparse features"])
def test_the_score_is_equations_8_and_9(columns):
    graph, random = random_graph(30, 60), np.random.default_rng(0)
    features = np.eye(columns, dtype=np.float32)[random.integers(columns, size=30)]
    model = gdsa.fit(graph, features, gdsa.GdsaSettings(width=6, epochs=5))
    weights = {name: value.numpy() for name, value in model.state_dict().items()}
    hidden = normalised(dense(graph)) @ features @ weights["encoder"] + weights["bias"]
    embedded = np.where(hidden > 0, hidden, weights["activation.weight"] * hidden)
    expected = (embedded @ weights["readout"] + weights["offset"]).sum(axis=1)
    assert np.allclose(gdsa.score(model, graph, features, np.arange(30)), expected, atol=1e-5)


def test_a_sparse_product_has_the_gradient_of_a_dense_one():
    matrix = np.array([[0, 2, 0], [1, 0, 3]], np.float32)
    places = np.nonzero(matrix)
    values, weights = torch.rand(3, 4, requires_grad=True), torch.rand(2, 4)
    sparse = gdsa.Sparse(np.stack(places), matrix[places], (2, 3), "cpu")
    ((sparse @ values) * weights).sum().backward()
    assert np.allclose(values.grad, matrix.T @ weights.numpy())


def test_theorem_1_gives_the_k_that_covers_a_share_of_the_edges():
    edges, epochs, random = 5000, 400, np.random.default_rng(0)
    k = round(gdsa.disturbed_edges(edges, epochs, coverage=0.9))
    seen = {edge for _ in range(epochs) for edge in random.choice(edges, k, replace=False)}
    assert len(seen) / edges == pytest.approx(0.9, abs=0.015)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("most_nodes", [400, 200], ids=["all nodes", "a sample"])
def test_it_finds_a_clique_across_communities_and_needs_view_1(device, most_nodes):
    """Ten communities of 40, each with a feature of its own."""
    random = np.random.default_rng(0)
    u = random.integers(400, size=1200)
    clean = Graph.of(400, u, u // 40 * 40 + random.integers(40, size=1200))
    members, features = np.arange(0, 400, 40), np.eye(10, dtype=np.float32)[np.arange(400) // 40]
    planted = Graph.of(400, *np.hstack([clean.edges, members[np.array(np.triu_indices(10, 1))]]))

    def caught(settings):
        model = gdsa.fit(clean, features, settings, device=device)
        top = np.argsort(-gdsa.score(model, planted, features, np.arange(400)))[:10]
        return len(set(top) & set(members))

    settings = gdsa.GdsaSettings(epochs=100, most_nodes=most_nodes)
    assert caught(settings) == 10
    assert caught(replace(settings, shuffled=False)) < 10
