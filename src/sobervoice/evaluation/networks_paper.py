"""Table 1 of the networks paper. Its results were measured on ALC's test set, and apply only to it.

Agu, Narasimha Murthy, Jawahar, Agrawal and Rao, "Voice Based Intoxication Classification on Mel Filters using
Deep Convolutional Networks".
"""

from typing import NamedTuple

CITATION = "Agu et al."


class PaperRow(NamedTuple):
    """One configuration of the paper, with its published UAR in percent."""

    network: str
    traits: str
    augmentation: str
    published_uar: float | None


# By recipe, in the paper's order.
TABLE_1 = {
    "convnet": PaperRow("Convnet", "none", "none", 61),
    "convnet-masking": PaperRow("Convnet", "none", "masking", 66.28),
    "convnet-warping": PaperRow("Convnet", "none", "time warping", 62),
    "gru": PaperRow("LSTM (a bidirectional GRU)", "none", "none", 58.12),  # As described in section 3.2.
    "conv-lstm": PaperRow("Conv-LSTM", "none", "none", 62.27),
    "autoencoder": PaperRow("Autoencoder", "none", "none", 65.53),
    "vae": PaperRow("Variational autoencoder", "none", "none", 62.78),
    "convnet-all-traits": PaperRow("Convnet", "all", "masking", 65.2),
    "convnet-sex": PaperRow("Convnet", "sex", "masking", 64.3),
    "convnet-drinking": PaperRow("Convnet", "drinking habit", "masking", 63.1),
    "convnet-bmi": PaperRow("Convnet", "BMI", "masking", 62.6),
    "convnet-smoking": PaperRow("Convnet", "smoking", "masking", 60.4),
    "disentangled-vae": PaperRow("Disentangled VAE", "none", "none", 60.2),
}

# Configurations that sections 4 and 5 describe without a result, and a control for masking only one class.
FURTHER_ROWS = {
    "lstm": PaperRow("One-way LSTM", "none", "none", None),
    "bi-lstm": PaperRow("Bidirectional LSTM", "none", "none", None),
    "convnet-undersampling": PaperRow("Convnet", "none", "undersampling", None),
    "convnet-spectral": PaperRow("Convnet, extra features", "none", "masking", None),
    "convnet-masking-both": PaperRow("Convnet", "none", "masking, both classes", None),
}

ROWS = TABLE_1 | FURTHER_ROWS
