# CPack runs this on the staged files. Debian keeps two of them elsewhere than other systems do.
set(share ${CPACK_TEMPORARY_INSTALL_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(RENAME ${share}/doc/fdotap/LICENSE ${share}/doc/fdotap/copyright)
