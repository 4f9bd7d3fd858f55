"""A catalogue shape as a user's mesh, and the real parts that may lie where it is sought."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial import cKDTree

from synpo_ros.estimation.common.surface import Surface
from synpo_ros.estimation.surface_alignment import SurfaceAligner
from synpo_ros.geometry.mesh import Mesh
from synpo_ros.geometry.surface import sample_surface
from synpo_ros.geometry.symmetry.group import Symmetry, about_point, turns_about
from synpo_ros.geometry.topology import area_vectors
from synpo_ros.networks.verifier_coding import Outcome
from synpo_ros.synthesis.sensor import degrade, simulate_camera
from synpo_ros.synthesis.shapes.catalogue import catalogue_shape, exact_symmetry, painted, warped
from synpo_ros.synthesis.subject import Subject
from synpo_ros.training.regions.labels import RegionLabels
from synpo_ros.training.surface_arrays import surface_arrays

_PAINTED, _COLOURS_KNOWN = 0.9, 0.75  # of the household shapes; of the painted ones


class RealPart(NamedTuple):
    """What lies in a scene.

    Attributes:
        outcome: Of a pose that lays the mesh on it as well as can be.
        size: The logarithm of its size over the mesh's.
        may_look_alike: Whether it can show no difference from the mesh although it is another part.
    """

    subject: Subject
    outcome: Outcome
    size: float = 0.0
    may_look_alike: bool = False


def _as_scanned(rng: np.random.Generator, texture: np.ndarray) -> np.ndarray:
    """A scan's colours are blurred, have shadows baked in, and came from another camera."""
    side = int(rng.integers(40, 130))  # about as many samples as a scan has vertices across
    coarse = cv2.resize(
        texture, (side, side), interpolation=int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_AREA]))
    )
    coarse = degrade(rng, coarse, 0.7 * rng.random()) if rng.random() < 0.6 else coarse
    coarse = simulate_camera(rng, simulate_camera(rng, coarse) if rng.random() < 0.4 else coarse)
    return cv2.resize(coarse, texture.shape[:2])


def _vertex_normals(mesh: Mesh) -> np.ndarray:
    sums = np.zeros_like(mesh.vertices)
    np.add.at(sums, mesh.faces, area_vectors(mesh.vertices, mesh.faces)[:, None])
    return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)


class Part:
    """One shape, with a diameter of 1.

    Attributes:
        surface, symmetry: As a model of it would have them.
        flips: (N, 4, 4) turns that a search would mistake for the right pose.
        points: (N, 3) on its surface.
    """

    def __init__(self, number: int, variant: Mesh | None = None) -> None:
        """`variant` takes the place of the catalogue's shape of that number."""
        rng = np.random.default_rng([12, number])
        self._number, (self._mesh, self.is_machined) = number, catalogue_shape(number)
        known = shape = self._mesh = variant or self._mesh
        self.symmetry = exact_symmetry(shape)
        shape_turns = self.symmetry.transforms(12)[1:]  # mistakes once a known print breaks them
        if not self.is_machined and rng.random() < _PAINTED:
            self._mesh = painted(rng, shape)
            if rng.random() < _COLOURS_KNOWN:
                assert self._mesh.texture is not None
                known = replace(self._mesh, texture=_as_scanned(rng, self._mesh.texture))
                self.symmetry = Symmetry.none()
        self.surface = Surface.from_arrays(surface_arrays(known))
        self.points = sample_surface(shape, 3000, rng)[0]
        self.tree = cKDTree(self.points)
        self.axes = np.linalg.eigh(np.cov(self.points.T))[1][:, ::-1]
        turns = [turns_about(axis, 2)[1] for axis in self.axes.T]
        turns += list(turns_about(np.eye(3)[2], 12)[rng.integers(1, 12, 2)])
        turns += [turns_about(self.axes[:, 0], 4)[1]]
        flips = about_point(np.array(turns), np.zeros(3))
        self.flips = np.vstack([flips, shape_turns[:12]]) if known is not shape else flips

    @cached_property
    def aligner(self) -> SurfaceAligner:
        table = RegionLabels(self._mesh, Symmetry.none()).table
        return SurfaceAligner(self.surface, table, self.symmetry)

    def exact_subject(self) -> Subject:
        return Subject(self._mesh)

    def true_part(self, rng: np.random.Generator) -> RealPart:
        """The part itself, as far from its mesh as machining or scanning leaves it."""
        flaw = rng.random() ** 2 * 0.012 if self.is_machined else rng.uniform(0.003, 0.028)
        size = np.clip(rng.normal(0, 0.014), -0.035, 0.035)
        vertices = self._mesh.vertices * np.exp(size + rng.normal(0, 0.5 * flaw, 3))
        # Scans come out too fat or too thin, and coats and threads add or take a little.
        swelling = rng.normal(0, 0.4 * flaw) * min(5 * np.ptp(vertices, axis=0).min(), 1)
        vertices = warped(rng, vertices + swelling * _vertex_normals(self._mesh), flaw)
        return RealPart(self._subject(vertices), Outcome.RIGHT, size)

    def look_alike(self, rng: np.random.Generator) -> RealPart:
        """A part that is larger, smaller, longer or shorter, lacks a feature, or merely as big."""
        vertices, kind = warped(rng, self._mesh.vertices, 0.008 * rng.random()), rng.random()
        sign, extents = rng.choice([-1, 1]), np.ptp(vertices, axis=0)
        if kind < 0.36:
            size = sign * 0.07 * 3 ** rng.random()
            return RealPart(self._subject(vertices * math.exp(size)), Outcome.RESIZED, size)
        if kind < 0.68:
            axis = rng.choice(3, p=extents**2 / (extents @ extents))
            change = max(rng.uniform(0.1, 0.28), min(0.08 / extents[axis], 0.6))
            vertices[:, axis] *= math.exp(sign * change)
            return RealPart(self._subject(vertices), Outcome.STRETCHED)
        other = catalogue_shape(self._number, altered=True)[0]
        if kind > 0.88 or len(other.faces) == len(self._mesh.faces):
            other = catalogue_shape(int(rng.integers(10**6, 10**7)))[0]
            order = np.argsort(np.ptp(other.vertices, axis=0))[np.argsort(np.argsort(extents))]
            fitted = other.vertices[:, order] * extents / np.ptp(other.vertices, axis=0)[order]
            other = Mesh(fitted * np.exp(rng.normal(0, 0.07, 3)), other.faces)
        if self._mesh.texture is not None:
            other = painted(rng, other)
        return RealPart(Subject(other), Outcome.SIMILAR, may_look_alike=True)

    def in_its_paint(self, other: Mesh) -> Mesh:
        """Another shape with this part's real print, if it has one."""
        own = self._mesh
        if own.uv is None:
            return other
        projection = np.linalg.lstsq(own.vertices, own.uv - 0.5, rcond=None)[0]
        uv = (other.vertices @ projection + 0.5).astype(np.float32)
        return replace(other, uv=uv, texture=own.texture)

    def _subject(self, vertices: np.ndarray) -> Subject:
        return Subject(replace(self._mesh, vertices=vertices))
