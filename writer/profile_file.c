#include "writer/profile_file.h"

const struct profile_reader *profile_reader_of(const uint8_t *head, size_t size) {
    FOR_EACH_ROW(family, reader, readers) {
        if (reader->recognizes(head, size))
            return reader;
    }
    return NULL;
}

const struct profile_reader *profile_reader_for(const input *in) {
    return profile_reader_of(in->head, in->head_size);
}

fdotap_error *profile_unrecognized(const input *in) {
    g_autoptr(GString) kinds = g_string_new("recordings, perf.data");
    FOR_EACH_ROW(family, reader, readers) {
        g_string_append_printf(kinds, ", %s", reader->name);
    }
    return error_with_hint(error_new(FDOTAP_ERR_BAD_MAGIC,
                                     "%s: bad magic: not a kind of file that fdotap reads",
                                     in->name),
                           "it reads %s", kinds->str);
}

fdotap_error *profile_file_read(input *in, profile_file **ret) {
    profile_file file = {profile_reader_for(in)};
    if (!file.reader)
        return profile_unrecognized(in);
    g_autoptr(GBytes) contents = NULL;
    TRY(input_contents(in, &contents));
    TRY(error_in(file.reader->read(contents, &file.profile), "%s", in->name));
    *ret = g_memdup2(&file, sizeof file);
    return NULL;
}

void profile_file_free(profile_file *file) {
    if (file)
        file->reader->free(file->profile);
    g_free(file);
}
