"""What the classifiers of texts and of images share: their classes, and their backbone."""

from typing import Any, Self

import keras

from cen.inputs import _backbones
from cen.models._input import Input
from cen.models._model import EvidenceModel
from cen.models._task import Classes


class Classifier(EvidenceModel):
    """A model of classes, on a pretrained backbone."""

    def __init__(
        self, preprocessor: Input, count: int, names: Any, train_backbone: bool, **kwargs: Any
    ) -> None:
        super().__init__(preprocessor, Classes(count, names), **kwargs)
        self.train_backbone = bool(train_backbone)
        _backbones.set_trainable(self.backbone, self.train_backbone)
        self.compile()

    @property
    def backbone(self) -> keras.layers.Layer:
        """The layer that gives the features of each token or patch."""
        return self._input.backbone  # type: ignore[attr-defined]

    def get_config(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "backbone": _backbones.to_config(self.backbone),
            "num_classes": self.num_classes,
            "train_backbone": self.train_backbone,
            "class_names": self.class_names and list(self.class_names),
            "trainable_weights": [weight.trainable for weight in self.backbone.weights],
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        trainable = (config := dict(config)).pop("trainable_weights", None)
        model = cls(**config)
        if trainable is not None:
            _backbones.restore_trainable(model.backbone, trainable)
            model.compile()
        return model
