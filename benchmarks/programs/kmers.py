"""Canonical k-mer spectrum and GC content of sequencing reads."""

from collections import Counter

import numpy as np

COMPLEMENT = str.maketrans("ACGT", "TGCA")


def canonical(kmer):
    return min(kmer, kmer.translate(COMPLEMENT)[::-1])


def gc_content(read):
    return sum(base in "GC" for base in read) / len(read)


def function(reads, k):
    counts = {}
    for read in reads:
        for i in range(len(read) - k + 1):
            kmer = read[i : i + k]
            if "N" in kmer:
                continue
            kmer = canonical(kmer)
            counts[kmer] = counts.get(kmer, 0) + 1
    spectrum = Counter(counts.values())
    histogram = np.zeros(max(spectrum) + 1, dtype=int)
    for multiplicity, number in spectrum.items():
        histogram[multiplicity] = number
    gc = np.array([gc_content(read) for read in reads])
    return histogram, len(counts), gc.mean()


def inputs(n):
    rng = np.random.default_rng(4)
    genome = "".join(rng.choice(list("ACGTN"), 10 * n, p=[0.29, 0.21, 0.21, 0.289, 0.001]))
    starts = rng.integers(0, len(genome) - 100, n)
    return [genome[s : s + 100] for s in starts], 15


SMALL, LARGE = 300, 20000
