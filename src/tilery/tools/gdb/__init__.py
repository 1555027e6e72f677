"""What `tilery gdb` loads into gdb."""
