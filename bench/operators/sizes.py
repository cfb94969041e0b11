"""Shapes that several families of cases take from real models."""

TOKENS = (8, 128, 768)  # BERT-base's hidden states for eight texts.
WIDENED = (4, 128, 3072)  # Inside its feed-forward layers, for four.
SCORES = (8, 12, 128, 128)  # Its attention scores.
LOGITS = (8, 50000)  # Over a vocabulary, or the documents of an index.

IMAGE = (1, 3, 640, 640)  # A detector's input.
FRAME = (1, 720, 1280, 3)  # From a camera.
EARLY_MAP = (1, 64, 112, 112)  # After ResNet-50's stem.
WIDE_MAP = (1, 256, 56, 56)  # After its first stage.
CLASS_MAP = (1, 21, 256, 256)  # A segmentation's logits for the classes of Pascal VOC.
PREDICTIONS = (8400, 80)  # YOLOv8's scores, by anchor and class.
VOLUME = (1, 64, 8, 56, 56)  # After the stem of a video network.
SOUND = (1, 512, 1600)  # In wav2vec2's convolutions, for two seconds.

NEIGHBOURS = (1024, 20, 64)  # In DGCNN: points, the nearest of each, and their features.
NODES, EDGES = 19717, 88648  # Of the PubMed citation graph.
TABLE = (10000, 30)  # Rows of features for a classical model.
