"""The back end for Vulkan: a dispatch becomes a SPIR-V compute shader."""
