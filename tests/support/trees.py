"""Write small generated data sets in the file formats of the real ones."""

import itertools
import json

import cv2
import numpy as np
import scipy.io

from hnn_lightning.data import willow
from hnn_lightning.data.voc_classes import CLASSES

GRID_CELLS = np.indices((3, 3)).reshape(2, 9).T


def write_willow(root, image_count=24):
    rng = np.random.default_rng(0)
    for category in willow.CLASSES:
        directory = root / willow.DIRECTORY_NAME / category
        directory.mkdir(parents=True)
        mean_shape = rng.uniform(10, 86, (2, 10))
        for index in range(image_count):
            points = mean_shape + rng.normal(0, 1, mean_shape.shape)
            scipy.io.savemat(directory / f"{index:03}.mat", {"pts_coord": points})
            blobs = cv2.resize(rng.integers(0, 256, (16, 16), np.uint8), (96, 96))
            cv2.imwrite(str(directory / f"{index:03}.png"), blobs)
    return root


def write_house(root):
    directory = root / "house" / "houses"
    directory.mkdir(parents=True)
    points = np.random.default_rng(1).uniform(-100, 100, (30, 3))
    for frame in range(111):
        projection = [[np.cos(frame / 300), 0], [0, 1], [np.sin(frame / 300), 0]]
        np.savetxt(directory / f"house{frame + 1}", points @ projection + 250)
    return root


def format_voc_xml(keypoints, category="cat"):
    """Return the annotation of an object in the image one.jpg. `keypoints` maps names to (x, y)."""
    points = "".join(
        f'<keypoint name="{name}" visible="1" x="{x:.2f}" y="{y:.2f}" z="0.00"/>'
        for name, (x, y) in keypoints.items()
    )
    bounds = '<visible_bounds height="50.00" width="100.00" xmin="10.00" ymin="20.00"/>'
    header = f"<image>one</image><category>{category}</category>"
    return f"<annotation>{header}{bounds}<keypoints>{points}</keypoints></annotation>"


def write_voc(root):
    rng = np.random.default_rng(2)
    directory = root / "PascalVOC"
    for category in CLASSES:
        mean_shape = rng.uniform((10, 20), (110, 70), (8, 2))
        (directory / "annotations" / category).mkdir(parents=True)
        for split in "train", "test":
            names = [f"{category}/{split}_{index}.xml" for index in range(6)]
            for name, keypoint_count in zip(names, (0, 2, 6, 7, 8, 8), strict=True):
                rows = rng.permutation(8)[:keypoint_count]
                keypoints = {f"p{row}": rng.normal(mean_shape[row], 1) for row in rows}
                (directory / "annotations" / name).write_text(format_voc_xml(keypoints, category))
            (directory / split).mkdir(exist_ok=True)
            (directory / split / f"{category}.txt").write_text("\n".join(names) + "\n")
    return root


def write_spair(root):
    """Write two classes with 4 objects in each split. Each list has all ordered pairs but one."""
    rng = np.random.default_rng(4)
    directory = root / "SPair-71k"
    lines = {"trn": [], "val": [], "test": []}
    for category in "bottle", "cat":
        mean_shape = rng.uniform((12, 22), (68, 58), (8, 2))
        for subdirectory in "ImageAnnotation", "JPEGImages":
            (directory / subdirectory / category).mkdir(parents=True)
        for split, split_lines in lines.items():
            names = [f"{split}_{index}" for index in range(4)]
            for name, rows in zip(names, (range(8), range(6), range(2, 8), range(3)), strict=True):
                points = rng.normal(mean_shape, 1).round().astype(int).tolist()
                annotation = {
                    "kps": {str(row): points[row] if row in rows else None for row in range(8)},
                    "bndbox": [10, 20, 70, 60],
                    "image_width": 80,
                    "image_height": 80,
                }
                path = directory / "ImageAnnotation" / category / f"{name}.json"
                path.write_text(json.dumps(annotation))
                image = cv2.resize(rng.integers(0, 256, (8, 8, 3), np.uint8), (80, 80))
                cv2.imwrite(str(directory / "JPEGImages" / category / f"{name}.jpg"), image)
            pairs = list(itertools.permutations(names, 2))[:0:-1]
            split_lines += [f"000001-{source}-{target}:{category}\n" for source, target in pairs]
    (directory / "Layout" / "large").mkdir(parents=True)
    for split, split_lines in lines.items():
        (directory / "Layout" / "large" / f"{split}.txt").write_text("".join(split_lines))
    return root


def write_pf_pascal(root):
    rng = np.random.default_rng(3)
    lines = ["source_image,target_image,class,XA,YA,XB,YB"]
    for index, class_id in enumerate((1, 1, 1, 20)):
        source = rng.uniform(0, 300, (2, 4 + index))
        target = source * 1.1 + 5
        coordinates = ",".join(";".join(map(str, row)) for row in (*source, *target))
        lines.append(f"images/a{index}.jpg,images/b{index}.jpg,{class_id},{coordinates}")
    (root / "PF-PASCAL").mkdir()
    (root / "PF-PASCAL" / "test_pairs.csv").write_text("\n".join(lines) + "\n")
    return root


def write_keypointnet(root):
    rng = np.random.default_rng(0)
    directory = root / "KeypointNet"
    directory.mkdir(parents=True)
    mean_shape = rng.normal(size=(10, 3))
    models = []
    for index in range(9):
        points = (mean_shape + rng.normal(0, 0.02, mean_shape.shape)).tolist()
        keypoints = [{"xyz": points[row], "semantic_id": row} for row in range(10) if row != index]
        models.append({"model_id": f"m{index}", "keypoints": keypoints})
    (directory / "chair.json").write_text(json.dumps(models))
    for offset, split in enumerate(("train", "val", "test")):
        chairs = [f"03001627-m{index}" for index in range(offset, 9, 3)]
        other_class = f"02691156-m{offset + 1}"
        (directory / f"{split}.txt").write_text("\n".join([*chairs, other_class]))


def write_hypergraphs(root):
    rng = np.random.default_rng(0)
    (root / "hypergraphs").mkdir()
    for name in "email-Eu", "contact-primary-school":
        hyperedges = (rng.choice(200, size, replace=False) for size in (2, 3, 4) * 400)
        lines = (" ".join(map(str, nodes)) for nodes in hyperedges)
        (root / f"hypergraphs/{name}.txt").write_text("\n".join(lines))


def write_all(root):
    """Write every data set that would otherwise be downloaded."""
    write_hypergraphs(root)
    for write_data_set in write_keypointnet, write_willow, write_house, write_voc, write_pf_pascal:
        write_data_set(root)
    (root / "PascalVOC/JPEGImages").mkdir()
    cv2.imwrite(str(root / "PascalVOC/JPEGImages/one.jpg"), np.zeros((80, 120, 3), np.uint8))
    return write_spair(root)


def write_custom(directory, files=8, missing=0):
    """Write `files` CSV files, each of which lacks `missing` of 9 named landmarks."""
    rng = np.random.default_rng(list(directory.name.encode()))
    mean_shape = rng.uniform(0, 30, (9, 2)) + 40 * GRID_CELLS
    directory.mkdir(parents=True)
    for index in range(files):
        prefix = "Pp"[index % 2]  # names are case-insensitive
        lines = ["name,x,y"]
        for row in rng.permutation(9)[missing:]:
            x, y = rng.normal(mean_shape[row], 0.5)
            lines.append(f"{prefix}{row},{x:.3f},{y:.3f}")
        (directory / f"{directory.name}{index}.csv").write_text("\n".join(lines))
    return directory


def write_specimens(directory):
    """Write 8 files of twelve 3-D points, of which each file names nine."""
    rng = np.random.default_rng(0)
    mean_shape = rng.normal(size=(12, 3))
    for index in range(8):
        points = mean_shape + rng.normal(0, 0.02, mean_shape.shape)
        unnamed_rows = rng.permutation(12)[:3]
        names = ["" if row in unnamed_rows else f"p{row}" for row in range(12)]
        lines = [f"{name},{x},{y},{z}" for name, (x, y, z) in zip(names, points, strict=True)]
        path = directory / ("train" if index % 2 else "test") / f"specimen{index}.csv"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(["name,x,y,z", *rng.permutation(lines)]))
    return directory


def write_backbone(directory):
    """Write a tiny random DINOv2, whose descriptors mostly encode colour; return its settings."""
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=48, num_hidden_layers=1, num_attention_heads=1, patch_size=8, image_size=64
    )
    transformers.Dinov2Model(config).save_pretrained(directory)
    preprocessing = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return {"name": "tiny", "model": str(directory), "size": 128, "stride": 8}


def render_voronoi_image(points, colours, size=128):
    """Return a (size, size, 3) image in which each pixel has its nearest point's colour."""
    pixel_positions = np.indices((size, size)).T[:, :, None]
    nearest = np.square(pixel_positions - points).sum(-1).argmin(-1)
    return colours[nearest].astype(np.uint8)


def write_photos(directory, files=8):
    """Write images and files of six randomly placed landmarks, which only colour can match."""
    rng = np.random.default_rng(list(directory.name.encode()))
    palette = 255 * np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [0, 1, 1], [1, 0, 1]])
    directory.mkdir(parents=True)
    for index in range(files):
        points = GRID_CELLS[rng.permutation(9)[:6]] * 40 + rng.uniform(18, 30, (6, 2))
        colours = (palette + rng.normal(0, 9, palette.shape)).clip(0, 255)
        lines = ["name,x,y,red,green,blue"]
        for row, values in enumerate(np.hstack([points, colours])):
            lines.append(",".join([f"p{row}", *map(str, values)]))
        (directory / f"photo{index}.csv").write_text("\n".join(lines))
        image = render_voronoi_image(points, colours)
        cv2.imwrite(str(directory / f"photo{index}.png"), image[..., ::-1])  # OpenCV writes BGR
    return directory
