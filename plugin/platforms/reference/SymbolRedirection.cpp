#include "SymbolRedirection.h"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <mutex>

namespace doob {

namespace {

struct Redirection {
    const char* symbol;
    void* replacement;
    const char *definingLibrary, *skippedLibrary;
    bool succeeded;
};

const Elf64_Phdr* findSegment(const dl_phdr_info& library, uint32_t type) {
    for (int i = 0; i < library.dlpi_phnum; i++)
        if (library.dlpi_phdr[i].p_type == type) return &library.dlpi_phdr[i];
    return nullptr;
}

/** The value of an entry of the dynamic section, or 0 if there is none. */
uintptr_t getDynamicValue(const dl_phdr_info& library, int64_t tag) {
    const Elf64_Phdr* segment = findSegment(library, PT_DYNAMIC);
    if (segment == nullptr) return 0;
    for (auto* entry = reinterpret_cast<const Elf64_Dyn*>(library.dlpi_addr + segment->p_vaddr);
         entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

template <class Entry>
const Entry* getDynamicTable(const dl_phdr_info& library, int64_t tag) {
    const uintptr_t address = getDynamicValue(library, tag);
    // Some loaders relocate these addresses in place, and others leave them relative.
    return reinterpret_cast<const Entry*>(address < library.dlpi_addr ? library.dlpi_addr + address
                                                                      : address);
}

/** The loader makes the whole pages of the RELRO segment read-only after relocation. */
bool writeOffsetTableEntry(const dl_phdr_info& library, uintptr_t address, void* value) {
    void** entry = reinterpret_cast<void**>(address);
    if (*entry == value) return true;
    const uintptr_t pageSize = sysconf(_SC_PAGESIZE), page = address / pageSize * pageSize;
    bool readOnly = false;
    if (const Elf64_Phdr* relro = findSegment(library, PT_GNU_RELRO)) {
        const uintptr_t begin = library.dlpi_addr + relro->p_vaddr;
        readOnly = begin <= address && page + pageSize <= begin + relro->p_memsz;
    }
    if (readOnly && mprotect(reinterpret_cast<void*>(page), pageSize, PROT_READ | PROT_WRITE) != 0)
        return false;
    __atomic_store_n(entry, value, __ATOMIC_RELEASE);
    if (readOnly) mprotect(reinterpret_cast<void*>(page), pageSize, PROT_READ);
    return true;
}

/** Returns whether the library has entries for the symbol, and all of them were written. */
bool redirectInLibrary(const dl_phdr_info& library, const Redirection& redirection) {
    const auto* symbols = getDynamicTable<Elf64_Sym>(library, DT_SYMTAB);
    const auto* names = getDynamicTable<char>(library, DT_STRTAB);
    bool found = false, written = true;
    // Calls through the PLT, and those compiled with -fno-plt.
    for (const auto& [tableTag, sizeTag] :
         {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
        const auto* relocations = getDynamicTable<Elf64_Rela>(library, tableTag);
        const size_t count = getDynamicValue(library, sizeTag) / sizeof(Elf64_Rela);
        for (size_t i = 0; i < count; i++) {
            const Elf64_Sym& symbol = symbols[ELF64_R_SYM(relocations[i].r_info)];
            if (std::strcmp(names + symbol.st_name, redirection.symbol) != 0) continue;
            found = true;
            written &= writeOffsetTableEntry(library, library.dlpi_addr + relocations[i].r_offset,
                                             redirection.replacement);
        }
    }
    return found && written;
}

int visitLibrary(dl_phdr_info* library, size_t, void* data) {
    auto& redirection = *static_cast<Redirection*>(data);
    const char* path = library->dlpi_name;
    if (!std::strstr(path, "libOpenMM") || std::strcmp(path, redirection.skippedLibrary) == 0)
        return 0;
    const bool redirected = redirectInLibrary(*library, redirection);
    if (std::strcmp(path, redirection.definingLibrary) == 0) redirection.succeeded = redirected;
    return 0;
}

}  // namespace

bool redirectOpenMMFunction(void* original, void* replacement) {
    static_assert(sizeof(void*) == 8, "the relocation tables are read as ELF64");
    static std::mutex mutex;
    const std::lock_guard<std::mutex> lock(mutex);
    Dl_info source, target;
    if (!dladdr(original, &source) || !source.dli_sname || !dladdr(replacement, &target))
        return false;
    Redirection redirection{source.dli_sname, replacement, source.dli_fname, target.dli_fname,
                            false};
    dl_iterate_phdr(visitLibrary, &redirection);
    return redirection.succeeded;
}

}  // namespace doob
