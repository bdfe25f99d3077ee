//! Peepholes, the frame and block layout.
