"""The Vulkan run time. Like `runtime`, it loads without the compiler."""
