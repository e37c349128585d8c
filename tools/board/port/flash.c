// littlefs on a block device in RAM, with a Pico's geometry. Its content survives resets, but not the emulator.
#include <string.h>
#include "extmod/vfs.h"
#include "extmod/vfs_lfs.h"
#include "py/mphal.h"
#include "py/runtime.h"

#define BLOCK_BYTES 4096
#define BLOCK_COUNT 352
#define PAGE_BYTES 256

extern char flash_start[];

// `args` is (self, block, buffer, offset).
static mp_obj_t transfer_blocks(const mp_obj_t *args, bool is_write) {
    mp_buffer_info_t buffer;
    mp_get_buffer_raise(args[2], &buffer, is_write ? MP_BUFFER_READ : MP_BUFFER_WRITE);
    char *address = flash_start + mp_obj_get_int(args[1]) * BLOCK_BYTES + mp_obj_get_int(args[3]);
    memcpy(is_write ? address : buffer.buf, is_write ? buffer.buf : address, buffer.len);
    return mp_const_none;
}

static mp_obj_t read_blocks(size_t count, const mp_obj_t *args) {
    return transfer_blocks(args, false);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(read_blocks_obj, 4, 4, read_blocks);

static mp_obj_t write_blocks(size_t count, const mp_obj_t *args) {
    return transfer_blocks(args, true);
}
static MP_DEFINE_CONST_FUN_OBJ_VAR_BETWEEN(write_blocks_obj, 4, 4, write_blocks);

static mp_obj_t handle_ioctl(mp_obj_t self, mp_obj_t operation, mp_obj_t block) {
    switch (mp_obj_get_int(operation)) {
        case MP_BLOCKDEV_IOCTL_BLOCK_COUNT:
            return MP_OBJ_NEW_SMALL_INT(BLOCK_COUNT);
        case MP_BLOCKDEV_IOCTL_BLOCK_SIZE:
            return MP_OBJ_NEW_SMALL_INT(BLOCK_BYTES);
        case MP_BLOCKDEV_IOCTL_BLOCK_ERASE:
            memset(flash_start + mp_obj_get_int(block) * BLOCK_BYTES, 0xFF, BLOCK_BYTES);
    }
    return MP_OBJ_NEW_SMALL_INT(0);
}
static MP_DEFINE_CONST_FUN_OBJ_3(handle_ioctl_obj, handle_ioctl);

static const mp_rom_map_elem_t flash_table[] = {
    FUNCTION(MP_QSTR_readblocks, read_blocks_obj),
    FUNCTION(MP_QSTR_writeblocks, write_blocks_obj),
    FUNCTION(MP_QSTR_ioctl, handle_ioctl_obj),
};
static MP_DEFINE_CONST_DICT(flash_locals, flash_table);
static MP_DEFINE_CONST_OBJ_TYPE(flash_type, MP_QSTR_Flash, MP_TYPE_FLAG_NONE, locals_dict, &flash_locals);
static const mp_obj_base_t flash = { &flash_type };

void mount_file_system(void) {
    static bool is_formatted;
    mp_obj_t type = MP_OBJ_FROM_PTR(&mp_type_vfs_lfs2);
    mp_obj_t args[] = { MP_OBJ_FROM_PTR(&flash), MP_OBJ_NEW_QSTR(MP_QSTR_progsize), MP_OBJ_NEW_SMALL_INT(PAGE_BYTES) };
    if (!is_formatted) {
        mp_call_function_n_kw(mp_load_attr(type, MP_QSTR_mkfs), 1, 1, args);
        is_formatted = true;
    }
    mp_obj_t mount_args[] = { mp_call_function_n_kw(type, 1, 1, args), MP_OBJ_NEW_QSTR(MP_QSTR__slash_) };
    mp_vfs_mount(2, mount_args, (mp_map_t *)&mp_const_empty_map);
}
