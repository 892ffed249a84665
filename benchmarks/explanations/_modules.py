"""Hugging Face classifiers in plain PyTorch, and the gradient methods that explain them."""

import numpy as np
from PIL import Image

STEPS, BATCH = 32, 32


def load(name, is_text):
    import transformers as package

    kinds = (package.AutoModelForImageClassification, package.AutoImageProcessor)
    if is_text:
        kinds = (package.AutoModelForSequenceClassification, package.AutoTokenizer)
    module, processor = (one.from_pretrained(str(name)) for one in kinds)
    return module.eval().requires_grad_(False), processor


def fine_tune(preset, table, folder, epochs=2):
    """Trains the usual head with its backbone, and saves them with the tokeniser."""
    import torch
    import transformers as package

    torch.manual_seed(0)
    name, rng = preset.removeprefix("hf://"), np.random.default_rng(0)
    module = package.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=table["label"].nunique()
    ).train()
    module.get_input_embeddings().requires_grad_(False)
    tokenizer, steps = package.AutoTokenizer.from_pretrained(name), -(-len(table) // BATCH)
    head = {"params": module.classifier.parameters(), "lr": 5e-3}
    optimizer = torch.optim.AdamW([{"params": module.base_model.parameters()}, head], 2e-4)
    schedule = package.get_cosine_schedule_with_warmup(optimizer, steps // 5, epochs * steps)
    for _ in range(epochs):
        order = np.argsort(table["text"].str.len().to_numpy() + 20 * rng.random(len(table)))
        for number in rng.permutation(steps):
            rows = table.iloc[order[number * BATCH :][:BATCH]]
            given = tokenizer(rows["text"].tolist(), padding=True, return_tensors="pt")
            module(**given, labels=torch.tensor(rows["label"].tolist())).loss.backward()
            torch.nn.utils.clip_grad_norm_(module.parameters(), 1.0)
            for step in (optimizer.step, schedule.step, optimizer.zero_grad):
                step()
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def predict(module, processor, rows):
    """The logits of texts, in batches of like length, or of photos."""
    import torch

    is_text = isinstance(rows[0], str)
    order, found = np.argsort(list(map(len, rows)), kind="stable"), []
    for group in np.split(order, range(BATCH, len(rows), BATCH)):
        if is_text:
            given = processor([rows[i] for i in group], padding=True, return_tensors="pt")
        else:
            given = processor([Image.fromarray(rows[i]) for i in group], return_tensors="pt")
        with torch.no_grad():
            found.append(module(**given).logits.numpy())
    return np.concatenate(found)[np.argsort(order)]


def _tensor(pixels):
    import torch

    return torch.tensor(np.asarray(pixels, "float32")).permute(0, 3, 1, 2)


def of_pixels(module, pixels):
    return np.concatenate([module(one).logits.numpy() for one in _tensor(pixels).split(8)])


def _integrated(score, start, end):
    """Integrated gradients from one tensor to another, by Gauss and Legendre's rule."""
    import torch

    points, weights = (torch.tensor(one).float() for one in np.polynomial.legendre.leggauss(STEPS))
    shape, total = (-1, *[1] * start.ndim), 0
    for own, weight in zip(points.split(8), weights.split(8), strict=True):
        path = (start + (own.view(shape) + 1) / 2 * (end - start)).requires_grad_()
        (slopes,) = torch.autograd.grad(score(path).sum(), path)
        total = total + (slopes * weight.view(shape) / 2).sum(0)
    return (total * (end - start)).numpy()


def word_gradients(module, tokenizer, text, direction):
    """Each token's start and value. Embeddings grow from zero, and the special tokens stay."""
    import torch

    given = tokenizer(text, return_offsets_mapping=True, return_tensors="pt")
    spans, whole = given["offset_mapping"][0], module.get_input_embeddings()(given["input_ids"][0])
    is_word, direction = spans[:, 1] > 0, torch.tensor(direction).float()
    values = _integrated(
        lambda path: module(inputs_embeds=path).logits @ direction, whole * ~is_word[:, None], whole
    )
    return spans[is_word, 0].numpy(), values.sum(axis=1)[is_word.numpy()]


def pixel_gradients(module, photo, blank, direction):
    start, end = _tensor([blank, photo])
    direction = start.new_tensor(direction)
    return _integrated(lambda path: module(path).logits @ direction, start, end).sum(axis=0)


def grad_cam(module, photo, direction):
    """Of a ResNet's last stage, or of what a ViT's class token last attends to."""
    import torch

    is_vit, seen = module.config.model_type == "vit", []
    layers = dict(module.named_modules())
    name = [one for one in layers if one.endswith("layernorm_before" if is_vit else "stages.3")][-1]
    hook = layers[name].register_forward_hook(lambda *call: seen.append(call[2]))
    logits = module(_tensor([photo]).requires_grad_()).logits[0]
    hook.remove()
    (slopes,) = torch.autograd.grad(logits @ logits.new_tensor(direction), seen)
    states, slopes = (
        one[0, 1:].unflatten(0, (14, 14)) if is_vit else one[0].permute(1, 2, 0)
        for one in (seen[0].detach(), slopes)
    )
    return (states @ slopes.mean((0, 1))).relu().numpy()
