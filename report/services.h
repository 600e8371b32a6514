// What the labels of a recording say, as the JSON that docs/labels.md describes.
#pragma once

#include "core/labelled.h"

#include <jansson.h>

// Its name, its samples, and the builds of its executables.
json_t *service_to_json(const struct service *service);

// Both lists are empty for a recording without labels.
json_t *services_to_json(const fdotap_recording *recording);
json_t *label_sets_to_json(const fdotap_recording *recording);

// The build id in hexadecimal, or an empty string.
json_t *build_id_to_json(const struct binary_id *id);
