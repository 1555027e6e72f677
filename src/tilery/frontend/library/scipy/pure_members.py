"""Lists what has no effects but those on an argument that it is asked to write.

Left out is whatever draws random numbers, as `logm` and `eigsh` do for a start; whatever only takes
a callback; and whatever trusts its arguments so far that a trial could crash, as `splev` does.
"""

from __future__ import annotations

import os
from types import FunctionType

from tilery.abi.models.held import Group
from tilery.abi.scipy_members import public_name

_FUNCTIONS = {
    "scipy.linalg": """
        bandwidth block_diag cdf2rdf cho_factor cho_solve cho_solve_banded cholesky cholesky_banded
        circulant companion convolution_matrix coshm cosm det dft diagsvd eig eig_banded eigh
        eigh_tridiagonal eigvals eigvals_banded eigvalsh eigvalsh_tridiagonal expm expm_cond
        expm_frechet fiedler hadamard hankel helmert hessenberg hilbert inv invhilbert ishermitian
        issymmetric khatri_rao ldl leslie lstsq lu lu_factor lu_solve matmul_toeplitz matrix_balance
        norm null_space orth orthogonal_procrustes pascal pinv pinvh polar qr qz rq rsf2csf schur
        sinhm sinm solve solve_banded solve_circulant solve_continuous_are solve_continuous_lyapunov
        solve_discrete_are solve_discrete_lyapunov solve_sylvester solve_toeplitz solve_triangular
        solveh_banded sqrtm subspace_angles svd svdvals tanhm tanm toeplitz
    """,
    "scipy.special": """
        logsumexp softmax log_softmax softplus comb perm factorial factorial2 factorialk stirling2
        polygamma zeta multigammaln lambertw diric bernoulli euler assoc_laguerre jvp yvp ivp kvp
        h1vp h2vp spherical_jn spherical_yn spherical_in spherical_kn jn_zeros jnp_zeros yn_zeros
        ynp_zeros ai_zeros bi_zeros legendre_p assoc_legendre_p sph_legendre_p sph_harm_y
        roots_legendre roots_chebyt roots_chebyu roots_jacobi roots_laguerre roots_genlaguerre
        roots_hermite roots_hermitenorm roots_gegenbauer roots_sh_legendre
    """,
    "scipy.signal": """
        argrelmax argrelmin bessel bilinear bilinear_zpk butter buttord cheb1ord cheb2ord cheby1
        cheby2 chirp coherence convolve convolve2d correlate correlate2d correlation_lags csd
        cspline1d czt decimate deconvolve detrend ellip ellipord envelope fftconvolve filtfilt
        find_peaks firls firwin firwin2 freqs freqz freqz_sos freqz_zpk gausspulse group_delay
        hilbert hilbert2 iircomb iirdesign iirfilter iirnotch iirpeak istft kaiser_atten kaiser_beta
        kaiserord lfilter lfilter_zi lfiltic lombscargle medfilt medfilt2d minimum_phase normalize
        oaconvolve order_filter peak_prominences peak_widths periodogram remez resample
        resample_poly savgol_coeffs savgol_filter sawtooth sos2tf sos2zpk sosfilt sosfilt_zi
        sosfiltfilt sosfreqz spectrogram square stft tf2sos tf2ss tf2zpk unit_impulse upfirdn
        vectorstrength welch wiener zoom_fft zpk2sos zpk2tf
    """,
    "scipy.signal.windows": """
        barthann bartlett blackman blackmanharris bohman boxcar chebwin cosine dpss exponential
        flattop gaussian general_cosine general_gaussian general_hamming get_window hamming hann
        kaiser lanczos nuttall parzen taylor triang tukey
    """,
    "scipy.ndimage": """
        affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes
        binary_hit_or_miss binary_opening binary_propagation black_tophat center_of_mass convolve
        convolve1d correlate correlate1d distance_transform_bf distance_transform_cdt
        distance_transform_edt extrema fourier_gaussian fourier_shift fourier_uniform
        gaussian_filter gaussian_filter1d gaussian_gradient_magnitude gaussian_laplace
        generate_binary_structure grey_closing grey_dilation grey_erosion grey_opening histogram
        iterate_structure label laplace map_coordinates maximum maximum_filter maximum_filter1d
        maximum_position mean median median_filter minimum minimum_filter minimum_filter1d
        minimum_position morphological_gradient morphological_laplace percentile_filter prewitt
        rank_filter rotate shift sobel spline_filter spline_filter1d standard_deviation sum
        sum_labels uniform_filter uniform_filter1d variance white_tophat zoom
    """,
    "scipy.fft": """
        fft ifft fft2 ifft2 fftn ifftn rfft irfft rfft2 irfft2 rfftn irfftn hfft ihfft hfft2 ihfft2
        hfftn ihfftn dct idct dst idst dctn idctn dstn idstn fht ifht fhtoffset fftfreq rfftfreq
        fftshift ifftshift next_fast_len prev_fast_len
    """,
    "scipy.integrate": """
        cumulative_simpson cumulative_trapezoid newton_cotes romb simpson trapezoid
    """,
    "scipy.interpolate": """
        griddata interpn krogh_interpolate pchip_interpolate make_interp_spline make_lsq_spline
        make_smoothing_spline make_splrep interp1d Akima1DInterpolator BSpline CubicHermiteSpline
        CubicSpline PchipInterpolator PPoly UnivariateSpline InterpolatedUnivariateSpline
        RectBivariateSpline RegularGridInterpolator LinearNDInterpolator NearestNDInterpolator
        CloughTocher2DInterpolator RBFInterpolator
    """,
    "scipy.spatial": "KDTree cKDTree distance_matrix minkowski_distance procrustes",
    "scipy.spatial.distance": """
        braycurtis canberra cdist chebyshev cityblock correlation cosine dice euclidean hamming
        jaccard jensenshannon mahalanobis minkowski pdist rogerstanimoto russellrao seuclidean
        sokalsneath sqeuclidean squareform yule
    """,
    "scipy.sparse": """
        bsr_array bsr_matrix coo_array coo_matrix csc_array csc_matrix csr_array csr_matrix
        dia_array dia_matrix block_array block_diag bmat diags diags_array eye eye_array find hstack
        identity kron kronsum spdiags tril triu vstack
    """,
    "scipy.sparse.linalg": """
        bicg bicgstab cg cgs factorized gmres inv lsmr lsqr matrix_power minres norm qmr spilu splu
        spsolve spsolve_triangular tfqmr
    """,
    "scipy.sparse.csgraph": """
        bellman_ford connected_components dijkstra floyd_warshall johnson
        minimum_spanning_tree reverse_cuthill_mckee shortest_path
    """,
    "scipy.stats": """
        circmean circstd circvar entropy gmean hmean iqr kurtosis median_abs_deviation moment
        percentileofscore rankdata scoreatpercentile sem skew trim_mean variation zscore
        wasserstein_distance linregress pearsonr spearmanr kendalltau ttest_1samp ttest_ind
        ttest_rel f_oneway chisquare ks_2samp mannwhitneyu gaussian_kde
    """,
    "statistics": """
        correlation covariance fmean geometric_mean harmonic_mean linear_regression mean median
        median_grouped median_high median_low mode pstdev pvariance stdev variance
    """,
}
FUNCTIONS = {package: frozenset(names.split()) for package, names in _FUNCTIONS.items()}

_METHODS = {
    Group.SPARSE: """
        argmax argmin asformat astype conj conjugate copy count_nonzero diagonal dot getcol getrow
        max maximum mean min minimum multiply nonzero power reshape sum toarray tobsr tocoo tocsc
        tocsr todense todia trace transpose
    """,
    Group.FACTORS: "solve",
    Group.SOLVER: "__call__",
    Group.TREE: "count_neighbors query query_ball_point query_pairs",
    Group.INTERPOLATOR: """
        __call__ antiderivative derivative derivatives ev get_coeffs get_knots get_residual integral
        integrate roots solve
    """,
    Group.DISTRIBUTION: """
        __call__ cdf entropy evaluate interval isf logcdf logpdf logpmf logsf mean median moment pdf
        pmf ppf sf stats std support var
    """,
    Group.MATRIX: "copy flatten max mean min ravel reshape sum",
    Group.RESULT: "",
}
METHODS = {group: frozenset(names.split()) for group, names in _METHODS.items()}

# Unless it is None, False, a dtype or a string, such an argument is written, or is drawn from.
_IMPURE_PARAMETERS = ("out", "output", "distances", "indices", "rng", "random_state", "seed")


def listed_name(function: object) -> str | None:
    """Return the full name of a function or a class that is listed."""
    found = public_name(function)
    if type(function) is FunctionType and function.__globals__.get("__name__") == "statistics":
        is_standard = os.path.dirname(function.__code__.co_filename) == os.path.dirname(os.__file__)
        found = ("statistics", function.__name__) if is_standard else None
    return ".".join(found) if found and found[1] in FUNCTIONS.get(found[0], ()) else None


def is_pure_method(group: Group, cls: type, name: str) -> bool:
    draws = name.endswith("cdf") and cls.__name__.startswith("multivariate")  # It integrates so.
    return name in METHODS[group] and not draws


def is_impure_parameter(function: str, name: str) -> bool:
    if name == "indices":  # Elsewhere it is an input.
        return "distance_transform" in function
    return name in _IMPURE_PARAMETERS or name.startswith("overwrite")
