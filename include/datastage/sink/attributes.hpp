#pragma once

#include "datastage/model/entry.hpp"
#include "datastage/sink/tree.hpp"

// Modes, groups and times of copies.

namespace datastage {

/// `file` may have been opened with O_PATH, but must not be a link.
void set_mode(const File& file, std::uint16_t mode);
/// At no moment does it give the rights of one group to another. If the file system refuses the group, the
/// entry gets Permissions::without_group().
void set_permissions(const Place& place, Permissions permissions);
void set_mtime(const Place& place, Timestamp mtime);
/// Of a new file that is open for writing.
void set_attributes(const File& file, const Entry& entry);

/// Whether set_permissions() could have left an entry like this.
[[nodiscard]] bool has_permissions(const Status& found, Permissions permissions);
/// Whether `stored` may be `exact` as a file system with a coarser or shorter clock keeps it.
[[nodiscard]] bool is_stored_form_of(Timestamp stored, Timestamp exact);

}  // namespace datastage
