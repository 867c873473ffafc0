"""Clusters sentence vectors without being told how many clusters there are.

The nearest-neighbor graph of a sample is over-clustered twice. The first pass only finds the directions that vary
within a cluster, such as greetings and names, and whitening suppresses them. The clusters of the second pass are
merged, and every text then joins the nearest centroid or is noise. No setting is an absolute cosine.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from scipy import sparse
from sklearn.cluster import AgglomerativeClustering
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from intentspace.discovery.texts import sample_indices

MAX_SAMPLE_SIZE = 4_000  # time and memory are quadratic in this, and linear in the other texts
CENTERING = 0.2  # of the texts' mean; subtracting all of it would leave nothing in common to a file with one intent
LEXICAL_WEIGHT = 0.35
SHRINKAGE = 3.0
SPECTRAL_SIZE, SPECTRAL_SHIFT, DIFFUSION_STEPS = 160, 0.4, 6
MERGE_THRESHOLDS = np.geomspace(0.4, 0.08, 24)
PRIOR_THRESHOLD, PRIOR_WEIGHT = 0.185, 0.15
NOISE_RATIO = 0.65
FREQUENT_FRACTION = 0.005


def cluster_texts(
    texts: Sequence[str], vectors: np.ndarray, counts: np.ndarray, cluster_count: int | None = None
) -> list[np.ndarray]:
    """Return the indices of each cluster's texts, the cluster with the most rows first. Noise is in none.

    Args:
        texts: Distinct messages.
        vectors: Their unit vectors, centered so that unrelated texts have a cosine near 0: (texts, size).
        counts: The number of rows that each text stands for: (texts,).
        cluster_count: The number of clusters to merge down to; by default it is estimated.
    """
    labels = _assign_clusters(texts, vectors, cluster_count) if len(texts) > 2 else np.full(len(texts), -1)
    # A message that many users send word for word, such as "agent", is an intent even if it has no neighbor.
    is_frequent = (labels < 0) & (counts >= FREQUENT_FRACTION * counts.sum()) & (counts > 1)
    labels[is_frequent] = labels.max() + 1 + np.arange(is_frequent.sum())
    sizes = np.bincount(labels + 1, counts)[1:]
    return [np.flatnonzero(labels == label) for label in np.argsort(-sizes) if sizes[label]]


def _assign_clusters(texts: Sequence[str], vectors: np.ndarray, cluster_count: int | None) -> np.ndarray:
    """Each text's cluster, or -1 for noise: (texts,)."""
    sample = sample_indices(len(texts), MAX_SAMPLE_SIZE)
    vectors = normalize(vectors - CENTERING * vectors[sample].mean(0))
    centered, lexical = vectors[sample], _compute_lexical_similarities([texts[index] for index in sample])
    initial_count = int(np.clip(max(min(len(sample) / 5, 3 * len(sample) ** 0.5), cluster_count or 2), 2, len(sample)))
    labels = _cluster_graph(_build_graph(centered, lexical), max(1, 2 * initial_count // 3))
    whitened = normalize(vectors @ _fit_whitening(centered, labels))
    graph = _build_graph(whitened[sample], lexical)
    partitions = list(_merge_clusters(graph, whitened[sample], _cluster_graph(graph, initial_count)))
    if cluster_count:
        labels = partitions[max(0, len(partitions) - int(cluster_count))][0]
    else:
        labels = _select_partition(partitions, centered)

    assigned = (whitened @ normalize(_encode_one_hot(labels).T @ whitened[sample]).T).argmax(1)
    assigned[sample] = labels
    density, cohesion = _compute_density(vectors, sample), _compute_cohesion(vectors[sample], labels)
    support = np.sqrt(density.clip(min=0) * cohesion.clip(min=0)[assigned])
    return np.where(support > NOISE_RATIO * np.quantile(support, 0.9), assigned, -1)


def _compute_density(vectors: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Each text's mean cosine to its three nearest neighbors in the sample, itself excluded: (texts,)."""
    index = NearestNeighbors(n_neighbors=min(3, len(sample) - 1)).fit(vectors[sample])
    distances = index.kneighbors(vectors)[0]
    distances[sample] = index.kneighbors()[0]
    return 1 - (distances**2).mean(1) / 2


def _compute_cohesion(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each cluster's median cosine between a text and the centroid of its other texts: (clusters,)."""
    others = (_encode_one_hot(labels).T @ vectors)[labels] - vectors
    cosines = (vectors * normalize(others)).sum(1)
    return np.array([np.median(cosines[labels == label]) for label in range(labels.max() + 1)])


def _compute_lexical_similarities(texts: Sequence[str]) -> sparse.csr_array | int:
    """TF-IDF cosines (texts, texts), or 0 if no two texts share a word."""
    with suppress(ValueError):
        vectorizer = TfidfVectorizer(sublinear_tf=True, min_df=2, stop_words="english", dtype=np.float32)
        features = sparse.csr_array(vectorizer.fit_transform(texts))
        return features @ features.T
    return 0


def _build_graph(vectors: np.ndarray, lexical: sparse.csr_array | int) -> sparse.csr_array:
    """A symmetric graph in which a text's r-th nearest neighbor has the weight exp(-r / scale): (texts, texts)."""
    size = len(vectors)
    scale = 7 * (size / 800) ** 0.4
    similarities = vectors @ vectors.T + LEXICAL_WEIGHT * lexical
    np.fill_diagonal(similarities, -np.inf)
    neighbors = np.argsort(-similarities, axis=1)[:, : min(int(3 * scale), size - 1)]
    rows, ranks = np.indices(neighbors.shape).reshape(2, -1)
    graph = sparse.csr_array((np.exp(-ranks / scale, dtype=np.float32), (rows, neighbors.ravel())), (size, size))
    return graph + graph.T


def _cluster_graph(graph: sparse.csr_array, cluster_count: int) -> np.ndarray:
    """Ward's method on the graph's diffusion map: (texts,)."""
    scaling = sparse.diags_array(graph.sum(1) ** -0.5)
    # The shift makes the largest singular values the largest eigenvalues, and not the most negative.
    shifted = scaling @ graph @ scaling + SPECTRAL_SHIFT * sparse.eye_array(graph.shape[0], dtype=np.float32)
    eigenvectors, values, _ = randomized_svd(shifted, min(SPECTRAL_SIZE, graph.shape[0]), n_iter=5, random_state=0)
    coordinates = normalize(eigenvectors * (values - SPECTRAL_SHIFT).clip(min=0) ** DIFFUSION_STEPS)
    return AgglomerativeClustering(cluster_count).fit_predict(coordinates)


def _fit_whitening(vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(S + shrinkage I)^-1/2 up to a rotation, where S is the within-cluster scatter: (size, size)."""
    one_hot = _encode_one_hot(labels)
    residuals = vectors - (one_hot.T @ vectors / one_hot.sum(0)[:, None])[labels]
    variances, directions = np.linalg.eigh(residuals.T @ residuals)
    shrinkage = SHRINKAGE * variances.mean() * max(1, vectors.shape[1] / len(vectors))
    return directions / np.sqrt(variances.clip(min=0) + shrinkage + 1e-6)


def _merge_clusters(
    graph: sparse.csr_array, vectors: np.ndarray, labels: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each partition down to one cluster, with the affinity of the two clusters that are merged next.

    affinity(a, b) = sqrt(edges(a, b) / min(edges(a, a), edges(b, b))) * cos(a, b) / sqrt(cos(a, a) cos(b, b)),
    where cos is the mean cosine over pairs of different texts.
    """
    while labels.any():
        one_hot = _encode_one_hot(labels)
        edges, sums, sizes = (one_hot.T @ graph @ one_hot).toarray(), one_hot.T @ vectors, one_hot.sum(0)
        cosines = sums @ sums.T / (np.outer(sizes, sizes) - np.diag(sizes)).clip(min=1)
        cohesion = (cosines.diagonal() - 1 / (sizes - 1).clip(min=1)).clip(min=0.02)
        connectivity = edges / np.minimum.outer(edges.diagonal(), edges.diagonal()).clip(min=1e-9)
        affinities = np.sqrt(connectivity / np.outer(cohesion, cohesion)) * cosines.clip(min=0)
        np.fill_diagonal(affinities, -1)
        first, second = np.unravel_index(affinities.argmax(), affinities.shape)
        yield labels, affinities[first, second]
        labels = np.unique(np.where(labels == second, first, labels), return_inverse=True)[1]
    yield labels, 0


def _select_partition(partitions: Sequence[tuple[np.ndarray, float]], vectors: np.ndarray) -> np.ndarray:
    """Stop merging at the threshold with the best silhouette, under a log-normal prior on the threshold."""
    affinities = np.array([affinity for _, affinity in partitions])
    stops = (affinities < MERGE_THRESHOLDS[:, None]).argmax(1)
    distances = (1 - vectors @ vectors.T).clip(min=0)
    np.fill_diagonal(distances, 0)
    silhouettes = {
        stop: silhouette_score(distances, partitions[stop][0], metric="precomputed")
        for stop in set(stops) - {len(partitions) - 1}
    }
    best = max([*silhouettes.values(), 1e-6])  # one cluster has no silhouette, so the prior alone judges it
    scores = np.array([silhouettes.get(stop, best) / best for stop in stops])
    return partitions[stops[(scores - PRIOR_WEIGHT * np.log(MERGE_THRESHOLDS / PRIOR_THRESHOLD) ** 2).argmax()]][0]


def _encode_one_hot(labels: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(labels), np.float32), (np.arange(len(labels)), labels)))
