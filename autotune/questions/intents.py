"""What a question asks for, whatever its knobs: two linear classifiers, whose scores are added.

One sees the encoder's vector and the other word patterns. Fitted as one, the patterns would explain every
training question, and the encoder's half would learn too little to carry new wordings.
"""

import logging
import random
import threading
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import special

from autotune.core.values import digest_of
from autotune.models.threads import one_blas_thread
from autotune.questions.encoder import Encoder, chosen_model
from autotune.questions.features import leanings, patterns
from autotune.questions.names import Names
from autotune.questions.sentence import parse
from autotune.questions.wordings import wordings
from autotune.space.space import Space
from autotune.store.files import StoreError, replacing

SAMPLE_SPACE = {
    "threads": [1, 2, 4, 8],
    "ranks": [1, 2, 4],
    "device": ["cpu", "cuda"],
    "precision": ["fp32", "bf16"],
    "use_cache": [False, True],
    "tile_x": [8, 16],
}
# To convergence, so that the weights do not depend on the solver's path.
_TOLERANCE = 1e-5
_MOST_ITERATIONS = 1000
# Chosen on the validation wordings.
_PATTERN_PENALTY = 0.3
_PATTERN_WEIGHT = 0.6
_EMBEDDING_PENALTY = 0.03
_EMBEDDING_WEIGHT = 0.5
_SHARE_HIDDEN = 0.15
_SPOKEN = {"X": "the option", "K": "the parameter", "T": "5 seconds", "N": "2"}

log = logging.getLogger(__name__)
_loading = threading.Lock()


def training_set(seed: int) -> dict[tuple[str, ...], str]:
    """The intent of each masked training question."""
    names = Names(Space(SAMPLE_SPACE))
    parsed = ((parse(text, names), intent) for text, intent in wordings().examples(seed))
    return {sentence.masked: intent for sentence, intent in parsed if not sentence.negated}


def _fit(inputs: Any, intents: Sequence[str], penalty: float) -> np.ndarray:
    """The weights of a logistic regression, with a column for each intent in sorted order.

    Only they are kept, so that answering need not import scikit-learn.
    """
    from sklearn.linear_model import LogisticRegression

    regression = LogisticRegression(
        C=1 / penalty, fit_intercept=False, tol=_TOLERANCE, max_iter=_MOST_ITERATIONS
    )
    with one_blas_thread():
        return np.asarray(regression.fit(inputs, intents).coef_.T, np.float32)


def _fit_patterns(rows: Sequence[dict[str, float]], intents: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The patterns that count, and their weights."""
    from sklearn.feature_extraction import DictVectorizer

    vectorizer = DictVectorizer(dtype=np.float32)
    matrix = vectorizer.fit_transform(rows)
    counts = np.bincount(matrix.indices)
    kept = np.flatnonzero(counts > 1)
    # A rare word says more than a common one.
    rarity = np.log(len(rows) / counts[kept] + 1, dtype=np.float32)
    rarity /= rarity.mean()
    weights = _fit(matrix[:, kept].multiply(rarity), intents, _PATTERN_PENALTY) * rarity[:, None]
    return vectorizer.get_feature_names_out()[kept].tolist(), weights


def _columns(names: Iterable[str]) -> dict[str, int]:
    return {name: column for column, name in enumerate(names)}


class Classifier:
    def __init__(self, encoder: Encoder, home: Path) -> None:
        self.encoder = encoder
        self.intents = sorted(wordings().patterns)
        # A tokenizer may not be used by two threads at once.
        self._encoding = threading.Lock()
        sources = sorted(path for path in Path(__file__).parent.rglob("*") if path.suffix in (".py", ".txt"))
        version = digest_of([encoder.identity, [zlib.crc32(path.read_bytes()) for path in sources]])
        self._file = Path("questions", f"{version}.npz")
        try:
            with (home / self._file).open("rb") as file:
                saved = np.load(file, allow_pickle=False)
                self._columns = _columns(saved["patterns"].tobytes().decode().split("\n"))
                self._of_patterns = saved["of_patterns"]
                self._of_embedding = saved["of_embedding"]
                self._centre = saved["centre"]
        except (OSError, ValueError, LookupError, EOFError, zipfile.BadZipFile, zlib.error):
            log.warning("training the question classifier; this happens once")
            self._train()
            self.save(home)

    def save(self, home: Path) -> None:
        names = np.frombuffer("\n".join(self._columns).encode(), np.uint8)
        try:
            with replacing(home / self._file) as temporary, temporary.open("wb") as file:
                np.savez(
                    file,
                    patterns=names,
                    of_patterns=self._of_patterns,
                    of_embedding=self._of_embedding,
                    centre=self._centre,
                )
        except StoreError as error:
            log.warning("the question classifier will be trained again next time: %s", error)

    def probabilities(self, masked: Sequence[str]) -> dict[str, float]:
        found = {self._columns[name]: n for name, n in patterns(masked).items() if name in self._columns}
        scores = _PATTERN_WEIGHT * (np.array(list(found.values())) @ self._of_patterns[list(found)])
        scores += _EMBEDDING_WEIGHT * ((self._embed([masked])[0] - self._centre) @ self._of_embedding)
        chances = dict(zip(self.intents, special.softmax(scores).tolist(), strict=True))
        # An encoder places "faster" and "slower" close together, so the words' own sense gets a second say.
        for plain, reversed_, odds in leanings(masked):
            both = chances[plain] + chances[reversed_]
            tilted = chances[reversed_] * odds
            chances[reversed_] = both * tilted / (tilted + chances[plain] + 1e-30)
            chances[plain] = both - chances[reversed_]
        return chances

    def _embed(self, questions: Iterable[Sequence[str]]) -> np.ndarray:
        texts = [" ".join(_SPOKEN.get(word, word) for word in masked) for masked in questions]
        with self._encoding:
            return self.encoder.encode(texts)

    def _train(self) -> None:
        examples = training_set(0)
        more = training_set(1)
        rng = random.Random(0)
        intents = [*examples.values(), *more.values()]
        # Real questions have words that no pattern has, so some are hidden in the second set.
        hidden = [[at for at in range(len(masked)) if rng.random() < _SHARE_HIDDEN] for masked in more]
        rows = [*map(patterns, examples), *map(patterns, more, hidden)]
        names, self._of_patterns = _fit_patterns(rows, intents)
        self._columns = _columns(names)
        # Encoders differ in how widely they spread their vectors, and one penalty must suit them all.
        vectors = self._embed(examples)
        self._centre = vectors.mean(axis=0)
        spread = np.linalg.norm(vectors - self._centre, axis=1).mean()
        inputs = (vectors - self._centre) / spread
        self._of_embedding = _fit(inputs, intents[: len(examples)], _EMBEDDING_PENALTY) / spread


_classifiers: dict[str, Classifier] = {}


def classifier(home: Path) -> Classifier:
    """This process's classifier. The first call loads it from `home`, or trains it and saves it there."""
    with _loading:
        model = chosen_model()
        if model not in _classifiers:
            _classifiers[model] = Classifier(Encoder(model, home), home)
        return _classifiers[model]
