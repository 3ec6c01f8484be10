"""A classifier's predictions for some labeled texts, and the temperature that calibrates them."""

from dataclasses import dataclass

import numpy as np

from tune_ssl.scoring.metrics import influences, score

LIKELIEST = 8
"""A text's log-probabilities are kept for so many classes. The others count as equally likely."""
TEMPERATURES = np.exp(np.linspace(-2.4, 2.4, 17))
TEMPERATURE_PRIOR = 2.0
"""The penalty on a temperature's squared logarithm. Without it, a few texts that are all right would make it zero."""
FITTED_TEXTS = 20_000


@dataclass(frozen=True)
class Predictions:
    """Each array has an entry for each text. Classes are numbers."""

    label: np.ndarray
    predicted: np.ndarray
    loss: np.ndarray
    """The cross-entropy of the classifier as it was trained."""
    probability: np.ndarray
    """Of the predicted class, at `temperature`."""
    temperature: float = 1.0

    def take(self, rows: np.ndarray | slice) -> "Predictions":
        return Predictions(
            self.label[rows], self.predicted[rows], self.loss[rows], self.probability[rows], self.temperature
        )

    def score(self, metric: str) -> float:
        return score(metric, self.label, self.predicted, self.loss)

    def influences(self, metric: str) -> np.ndarray:
        return influences(metric, self.label, self.predicted, self.loss)

    @classmethod
    def calibrated(
        cls, label: np.ndarray, predicted: np.ndarray, loss: np.ndarray, likeliest: np.ndarray, classes: int
    ) -> "Predictions":
        """`likeliest` holds each text's highest log-probabilities, in falling order."""
        others, likeliest = classes - likeliest.shape[1], likeliest.astype(float)
        each_other = np.log(np.maximum(1 - np.exp(likeliest).sum(1), 1e-30) / max(1, others))
        below_top = np.column_stack([likeliest, np.minimum(each_other, likeliest[:, -1])]) - likeliest[:, :1]
        counts = np.append(np.ones(likeliest.shape[1]), others)
        sample = slice(None, None, -(-len(loss) // FITTED_TEXTS))

        def cost(temperature: float) -> float:
            losses = (loss + likeliest[:, 0])[sample] / temperature + np.log(
                np.exp(below_top[sample] / temperature) @ counts
            )
            return losses.sum() + TEMPERATURE_PRIOR * np.log(temperature) ** 2

        coarse = min(TEMPERATURES, key=cost)
        temperature = float(min(coarse * TEMPERATURES ** (1 / 8), key=cost))
        probability = 1 / (np.exp(below_top / temperature) @ counts)
        return cls(label, predicted, loss.astype(np.float32), probability.astype(np.float32), temperature)

    @classmethod
    def of(cls, label: np.ndarray, log_probabilities: np.ndarray) -> "Predictions":
        """From every class's log-probability, as they are."""
        loss = -log_probabilities[np.arange(len(label)), label]
        return cls(label, log_probabilities.argmax(1), loss, np.exp(log_probabilities.max(1)))


def reduced(label: np.ndarray, log_probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """What `Predictions.calibrated` takes, in room that doesn't grow with the classes."""
    plain = Predictions.of(label, log_probabilities)
    return plain.predicted, plain.loss, -np.sort(-log_probabilities, axis=1)[:, :LIKELIEST]
