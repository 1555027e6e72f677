"""The disk cache: `store` keeps bytes safely, `kernels` knows which code a call may use."""
