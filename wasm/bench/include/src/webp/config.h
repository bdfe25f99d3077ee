// libwebp uses the x86 extensions that this file names, which is none.
