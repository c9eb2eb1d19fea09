// The file server: a VM that exports one disk over NFS. `azburst-files setup` then adds `azsync serve`.

param location string
param subnetId string
param address string
param machinesPrefix string
param size string
param diskGigabytes int
param adminKey string
param packageProxy string

var admin = 'azburst-admin'
var device = '/dev/disk/azure/scsi1/lun0'

// `secure` keeps a job from speaking NFS itself under another's uid. With `mountpoint`, a missing
// disk exports nothing in place of an empty folder.
var exportOptions = 'sync,secure,root_squash,no_subtree_check,mountpoint=/export'

// JSON is YAML, so cloud-init reads this.
var cloudConfig = {
  // Out of the way of the site's users, who need their own numbers here.
  user: { name: admin, uid: 64900 }
  apt: empty(packageProxy) ? {} : { proxy: packageProxy }
  package_update: true
  packages: ['nfs-kernel-server', 'rsync']
  // A rebuilt server does this again, to the disk that has the homes. With `auto`, cloud-init formats a
  // blank disk and keeps one that has a file system. With `none` it formats either, despite `overwrite`.
  fs_setup: [{ device: device, partition: 'auto', filesystem: 'xfs', label: 'azburst', overwrite: false }]
  mounts: [['LABEL=azburst', '/export', 'xfs', 'nosuid,nodev,uquota,nofail', '0', '2']]
  write_files: [
    {
      path: '/etc/exports.d/azburst.exports'
      content: '/export/home ${machinesPrefix}(rw,${exportOptions})\n/export/shared ${machinesPrefix}(ro,${exportOptions})\n'
    }
    { path: '/etc/nfs.conf.d/azburst.conf', content: '[nfsd]\nthreads=64\nvers3=n\n' }
  ]
  // Without the disk, these folders would be on the system's, which a rebuilt server does not keep.
  runcmd: [
    'mountpoint -q /export && install -d -m1733 /export/home'
    'mountpoint -q /export && install -d -o ${admin} /export/shared'
    'systemctl restart nfs-server'
  ]
}

resource disk 'Microsoft.Compute/disks@2023-10-02' = {
  name: 'azburst-homes'
  location: location
  sku: { name: 'Premium_LRS' }
  properties: {
    creationData: { createOption: 'Empty' }
    diskSizeGB: diskGigabytes
    networkAccessPolicy: 'DenyAll'
    publicNetworkAccess: 'Disabled'
  }
}

resource keep 'Microsoft.Authorization/locks@2020-05-01' = {
  name: 'keep'
  scope: disk
  properties: { level: 'CanNotDelete', notes: 'It holds results that users may not have pulled.' }
}

resource nic 'Microsoft.Network/networkInterfaces@2023-11-01' = {
  name: 'azburst-files'
  location: location
  properties: {
    enableAcceleratedNetworking: true
    ipConfigurations: [
      {
        name: 'files'
        properties: { subnet: { id: subnetId }, privateIPAllocationMethod: 'Static', privateIPAddress: address }
      }
    ]
  }
}

resource server 'Microsoft.Compute/virtualMachines@2024-03-01' = {
  name: 'azburst-files'
  location: location
  properties: {
    hardwareProfile: { vmSize: size }
    networkProfile: { networkInterfaces: [{ id: nic.id }] }
    securityProfile: { securityType: 'TrustedLaunch', uefiSettings: { secureBootEnabled: true, vTpmEnabled: true } }
    storageProfile: {
      imageReference: { publisher: 'Canonical', offer: 'ubuntu-24_04-lts', sku: 'server', version: 'latest' }
      osDisk: { createOption: 'FromImage', managedDisk: { storageAccountType: 'StandardSSD_LRS' } }
      dataDisks: [
        { lun: 0, createOption: 'Attach', deleteOption: 'Detach', caching: 'ReadOnly', managedDisk: { id: disk.id } }
      ]
    }
    osProfile: {
      computerName: 'azburst-files'
      #disable-next-line adminusername-should-not-be-literal
      adminUsername: admin
      customData: base64('#cloud-config\n${string(cloudConfig)}')
      linuxConfiguration: {
        disablePasswordAuthentication: true
        ssh: { publicKeys: [{ path: '/home/${admin}/.ssh/authorized_keys', keyData: adminKey }] }
      }
    }
  }
}
