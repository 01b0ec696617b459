"""Prints the best class of an ImageNet model: classify_picture.py MODEL PICTURE"""

import sys

import numpy as np
from PIL import Image, ImageOps

import corten

session = corten.InferenceSession(sys.argv[1])
with Image.open(sys.argv[2]) as picture:
    square = ImageOps.fit(ImageOps.exif_transpose(picture).convert("RGB"), (224, 224))
pixels = (np.asarray(square) / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
batch = pixels.transpose(2, 0, 1)[None].astype(np.float32)
print("class", session.run(None, {session.get_inputs()[0].name: batch})[0].argmax())
