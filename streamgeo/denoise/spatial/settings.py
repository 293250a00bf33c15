"""The graph prior's constants. `python -m training.prior` fits them, and shows what each does."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PriorSettings:
    """None has a unit. Roughness is a neighbourhood's thickness over its radius.

    Attributes:
        wide_roughness, widest_roughness: Past these, 16 neighbours become 40, and 40 become 128.
        coarse_roughness: Past this at its widest, a point is also smoothed at the coarse scale.
        coarse_thickness, swamped_fraction: But only if the first rounds left it thinner than this,
            in deviations, or if this fraction of the cloud needed 128 neighbours.
        scatter_bandwidth: In radii, how near the neighbours are that a point's scatter is taken
            over. Noise scatters each point on its own, and detail moves neighbours together.
        detail_scatter, noise_scatter: The scatter, in thicknesses, of sure detail and sure noise.
        noise_roughness: No detail is this rough all over.
        sensor_quantile, cloud_quantile: Past twice this quantile of the frame's thickness, a place
            is structure, such as foliage. One sensor has one noise law, whereas a cloud of unknown
            origin may be noisier in parts.
        noise_kurtosis, plate_flatness, plate_fraction: A thin plate is as thick as noise, but its
            heights have two peaks. Where their kurtosis is this much flatter than noise's, up to
            this fraction of the thickness is the plate's.
        bandwidth, rough_bandwidth: An edge's reach in radii is the first, plus the second times
            the square of the roughness.
        sharpness, sharpening: The cost of a bend in the last round, and its growth a round, since
            early normals are noisy.
        inertia: The weight of a point in its own mean.
        gap, longest_move: In deviations of the noise, the height at which an edge crosses a gap,
            and the longest move.
        coarse_bandwidth, coarse_gap: The reach, in its own radii, and the gap at the coarse scale.
        across_rays, across_walls: The square of the cosine of incidence under which a ray is too
            grazing to carry a move: on level surfaces, and on upright ones, whose rims would fray.
        pole_breadth: An upright neighbourhood is a pole if its middle variance is under this
            fraction of its greatest, and surely not over twice that.
    """

    wide_roughness: float = 0.236
    widest_roughness: float = 0.335
    coarse_roughness: float = 0.288
    coarse_thickness: float = 0.42
    swamped_fraction: float = 0.65
    scatter_bandwidth: float = 0.4
    detail_scatter: float = 0.39
    noise_scatter: float = 0.55
    noise_roughness: float = 0.26
    sensor_quantile: float = 0.5
    cloud_quantile: float = 0.85
    noise_kurtosis: float = 2.65
    plate_flatness: float = 0.15
    plate_fraction: float = 0.74
    bandwidth: float = 0.84
    rough_bandwidth: float = 6.15
    coarse_bandwidth: float = 1.3
    coarse_gap: float = 2.1
    sharpness: float = 3.0
    sharpening: float = 1.7
    inertia: float = 0.08
    gap: float = 1.8
    longest_move: float = 4.0
    across_rays: float = 0.05
    across_walls: float = 0.2
    pole_breadth: float = 0.25


SETTINGS = PriorSettings()
