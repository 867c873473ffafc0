"""What this machine computes fastest."""

import ctypes
import os
import platform

import torch
from joblib import cpu_count

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4  # from <malloc.h>


def use_all_cores() -> None:
    """`accelerate launch` gives each process one thread unless told otherwise. Share all the cores among them."""
    if "ACCELERATE_DYNAMO_BACKEND" in os.environ and torch.get_num_threads() == 1:
        cores = cpu_count(only_physical_cores=True)  # within a container's limits
        torch.set_num_threads(max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


def disable_malloc_trim() -> None:
    """glibc hands large blocks back to the system, so that each training step would fault its gradients in anew."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, -1)  # never


def check_device(device: str | None) -> str | None:
    """Return `device`, or raise a `ValueError` if torch cannot use it."""
    try:
        if isinstance(device, str):
            torch.empty(0, device=device)
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"`device` {device!r} is not available: {str(error).partition('\n')[0]}") from error
    return device


def has_accelerator() -> bool:
    return torch.accelerator.is_available()


def has_bfloat16(device: torch.device) -> bool:
    """Whether the device multiplies bfloat16 natively. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and _has_cpu_feature("avx512_bf16", "amx_bf16")


def has_int8() -> bool:
    """Whether the processor multiplies 8-bit integers faster than floats."""
    return _has_cpu_feature("avx2", "dot")


def _has_cpu_feature(*features: str) -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(feature) for feature in features)
