/* The files of this folder, as strings. The build neither bundles nor minifies them. */
#pragma once

extern const char page_style[], page_body[], page_script[], svg_script[];
