"""timm's ResNet-18 in Keras. It needs `pip install huggingface_hub safetensors`.

The benchmarks import this as `notebooks.resnet18`, so it must import none of its siblings.
"""

import keras
import numpy as np
from keras import layers, ops


def download_weights():
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def backbone():
    """From a 32 x 32 image between -1 and 1, enlarged four times, to 4 x 4 x 512 features."""
    weights = download_weights()

    def convolve(h, name, norm, stride=1):
        kernel = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        layer = layers.Conv2D(kernel.shape[-1], len(kernel), stride, trainable=False)
        h = layer(layers.ZeroPadding2D(len(kernel) // 2)(h))
        layer.set_weights(
            [kernel * gain, weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]]
        )
        return h

    image = keras.Input((32, 32, 3))
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], "float32")
    h = layers.Resizing(128, 128)(((image + 1) / 2 - mean) / deviation)
    h = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D()(ops.relu(convolve(h, "conv1", "bn1", 2))))
    for stage, block in np.ndindex(4, 2):
        name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
        inner = ops.relu(convolve(h, f"{name}.conv1", f"{name}.bn1", stride))
        skip = h if stride == 1 else convolve(h, f"{name}.downsample.0", f"{name}.downsample.1", 2)
        h = ops.relu(skip + convolve(inner, f"{name}.conv2", f"{name}.bn2"))
    return keras.Model(image, h)
